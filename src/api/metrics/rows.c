/* The rows behind kproducer.metrics, topics, brokers and prometheus(). */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/timestamp.h"

#include "api/metrics/metrics.h"
#include "settings/producers.h"
#include "outbox/schedule/scheduled.h"
#include "pg/unix_time.h"

#define SOME(datum) ((NullableDatum){.value = (datum)})
#define NONE ((NullableDatum){.isnull = true})
#define METRIC_COLUMNS 8
#define MAX_SCHEDULED_COUNTED 100000

static NullableDatum
text_if_any(const char *text)
{
	return text[0] != '\0' ? SOME(foreign_text_datum(text)) : NONE;
}

static void
put_row(FunctionCallInfo fcinfo, const NullableDatum columns[METRIC_COLUMNS])
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Datum values[METRIC_COLUMNS];
	bool nulls[METRIC_COLUMNS];

	for (int i = 0; i < METRIC_COLUMNS; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull;
	}
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* As in Java, a rate is taken over one window at least, so that a first burst does not spike. */
static KafkaSample
recent_sample(const Series *series, int quantity, TimestampTz now, double *seconds)
{
	KafkaSample recent = {0};
	int64 span = METRICS_WINDOW_US;

	for (size_t i = 0; i < lengthof(series->windows); i++)
	{
		const MetricsWindow *window = &series->windows[i];

		if (now - window->start >= 2 * METRICS_WINDOW_US)
			continue;
		span = Max(span, now - window->start);
		metrics_add_sample(&recent, &window->quantities[quantity]);
	}
	*seconds = (double) span / USECS_PER_SEC;
	return recent;
}

static NullableDatum
scaled(const Metric *metric, double value)
{
	return SOME(Float8GetDatum(metric->scale != 0 ? value * metric->scale : value));
}

/* Without samples this is NULL, where Java has NaN. */
static NullableDatum
metric_value(const Metric *metric, const Series *series, TimestampTz now)
{
	double seconds;
	KafkaSample recent = recent_sample(series, metric->index, now, &seconds);
	int64 level = series->levels[metric->index];

	switch (metric->statistic)
	{
		case STATISTIC_SUM:
			return scaled(metric, (double) series->totals[metric->index].sum);
		case STATISTIC_COUNT:
			return scaled(metric, (double) series->totals[metric->index].count);
		case STATISTIC_SUM_RATE:
			return scaled(metric, (double) recent.sum / seconds);
		case STATISTIC_COUNT_RATE:
			return scaled(metric, (double) recent.count / seconds);
		case STATISTIC_AVERAGE:
			return recent.count > 0 ? scaled(metric, (double) recent.sum / (double) recent.count)
									: NONE;
		case STATISTIC_MAXIMUM:
			return recent.count > 0 ? scaled(metric, (double) recent.max) : NONE;
		case STATISTIC_LEVEL:
			return scaled(metric, (double) level);
		case STATISTIC_AGE:
			break;
	}
	return level != 0 ? scaled(metric, (double) (now - level) / USECS_PER_SEC) : NONE;
}

static void
put_series(FunctionCallInfo fcinfo, Datum producer, const Series *series, TimestampTz now)
{
	const char *subject = series->key.subject;
	bool is_whole = subject[0] == '\0';
	bool is_broker = !is_whole && series->key.kind == SERIES_NETWORK;
	NullableDatum topic = is_broker ? NONE : text_if_any(subject);
	NullableDatum broker = is_broker ? SOME(Int32GetDatum(pg_strtoint32(subject))) : NONE;
	NullableDatum address = text_if_any(series->address);
	NullableDatum error = text_if_any(series->error);

	for (const Metric *metric = metric_table; metric->name != NULL; metric++)
		if (metric->kind == series->key.kind &&
			metric->scope != (is_whole ? SCOPE_SUBJECT : SCOPE_WHOLE))
			put_row(fcinfo,
					(NullableDatum[]){SOME(producer), topic, broker, text_if_any(metric->name),
									  metric_value(metric, series, now),
									  text_if_any(metric->description), address, error});
}

/* After the extension is dropped and created again, the slot is the old one's until it is used. */
static List *
series_of(const Producer *producer)
{
	const Slot *slot = slot_find(producer->number);

	return slot != NULL && slot->ring == ring_identity(producer->number) ? metrics_read(slot) : NIL;
}

/* The whole producer's series of that kind, or one of zeros if nothing has been counted yet. */
static const Series *
whole_series(List *all, SeriesKind kind)
{
	Series *nothing = palloc0(sizeof(Series));
	ListCell *cell;

	foreach (cell, all)
	{
		const Series *series = lfirst(cell);

		if (series->key.kind == kind && series->key.subject[0] == '\0')
			return series;
	}
	nothing->key.kind = kind;
	return nothing;
}

static void
put_gauge(FunctionCallInfo fcinfo, Datum producer, const char *name, double value,
		  const char *description)
{
	put_row(fcinfo,
			(NullableDatum[]){SOME(producer), NONE, NONE, text_if_any(name),
							  SOME(Float8GetDatum(value)), text_if_any(description), NONE, NONE});
}

static void
put_schedule(FunctionCallInfo fcinfo, Datum name, int producer)
{
	Ring *ring = ring_open(producer);
	int64 first_us;
	int64 count = scheduled_count(ring, GetActiveSnapshot(), MAX_SCHEDULED_COUNTED, &first_us);

	ring_close(ring);
	put_gauge(fcinfo, name, "scheduled-count", (double) count,
			  "Scheduled messages, counted up to " CppAsString2(MAX_SCHEDULED_COUNTED));
	put_gauge(fcinfo, name, "scheduled-overdue",
			  (double) Max(unix_now_us() - first_us, 0) / USECS_PER_SEC,
			  "Seconds by which the first scheduled message is late");
}

static void
put_producer(FunctionCallInfo fcinfo, const Producer *producer)
{
	List *all = series_of(producer);
	Datum name = CStringGetTextDatum(producer->name);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz latest = whole_series(all, SERIES_NETWORK)->published_at;
	ListCell *cell;

	for (SeriesKind kind = 0; kind <= SERIES_NETWORK; kind++)
		put_series(fcinfo, name, whole_series(all, kind), now);
	put_schedule(fcinfo, name, producer->number);
	foreach (cell, all)
	{
		const Series *series = lfirst(cell);

		/* Leave out a broker that the relay did not report last time: it is no longer in use. */
		if (series->key.subject[0] != '\0' &&
			(series->key.kind != SERIES_NETWORK || series->published_at == latest))
			put_series(fcinfo, name, series, now);
	}
}

PG_FUNCTION_INFO_V1(kproducer_metric_rows);
Datum
kproducer_metric_rows(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, all_producers())
		put_producer(fcinfo, lfirst(cell));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(kproducer_delivery_latency);
Datum
kproducer_delivery_latency(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, all_producers())
	{
		const Producer *producer = lfirst(cell);
		const Series *series = whole_series(series_of(producer), SERIES_DELIVERY);
		double total_seconds = (double) series->totals[DELIVERY_LATENCY_MS].sum / 1000;
		int64 messages = 0;

		for (int i = 0; i < LATENCY_BUCKETS; i++)
		{
			bool is_last = i == LATENCY_BUCKETS - 1;
			double bound =
				is_last ? get_float8_infinity() : (double) latency_bounds_us[i] / USECS_PER_SEC;

			messages += series->levels[i];
			put_row(fcinfo, (NullableDatum[METRIC_COLUMNS]){
								text_if_any(producer->name), SOME(Float8GetDatum(bound)),
								SOME(Int64GetDatum(messages)),
								is_last ? SOME(Float8GetDatum(total_seconds)) : NONE});
		}
	}
	return (Datum) 0;
}
