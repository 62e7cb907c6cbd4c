/* Names and units are those of Java's producer, but for the last group. */
#include "postgres.h"

#include "api/metrics/metrics.h"

#define US_TO_MS .scale = 0.001

/* clang-format off */
#define METER(name, kind, quantity, what, ...) \
	{name "-rate", kind, quantity, STATISTIC_SUM_RATE, what " a second", __VA_ARGS__}, \
	{name "-total", kind, quantity, STATISTIC_SUM, what, __VA_ARGS__}
#define SPREAD(name, kind, quantity, what, ...) \
	{name "-avg", kind, quantity, STATISTIC_AVERAGE, what ", on average", __VA_ARGS__}, \
	{name "-max", kind, quantity, STATISTIC_MAXIMUM, what ", at most", __VA_ARGS__}

const Metric metric_table[] = {
	METER("record-send", SERIES_RECORDS, RECORDS_SENT, "Records sent"),
	METER("record-retry", SERIES_RECORDS, RECORDS_RETRIED, "Records sent again"),
	METER("record-error", SERIES_RECORDS, RECORDS_REFUSED, "Records refused"),
	METER("byte", SERIES_RECORDS, RECORDS_BYTES, "Bytes of batches sent"),
	{"compression-rate-avg", SERIES_RECORDS, RECORDS_BYTES, STATISTIC_AVERAGE,
	 "Compressed size as a part of the uncompressed size", .scope = SCOPE_WHOLE},
	{"compression-rate", SERIES_RECORDS, RECORDS_BYTES, STATISTIC_AVERAGE,
	 "Compressed size as a part of the uncompressed size", .scope = SCOPE_SUBJECT},

	SPREAD("record-size", SERIES_PRODUCER, PRODUCER_RECORD_SIZE, "Bytes in a record"),
	SPREAD("batch-size", SERIES_PRODUCER, PRODUCER_BATCH_SIZE, "Bytes in a batch"),
	SPREAD("record-queue-time", SERIES_PRODUCER, PRODUCER_QUEUE_TIME_US,
		   "Milliseconds that a batch waits to be sent", US_TO_MS),
	{"records-per-request-avg", SERIES_PRODUCER, PRODUCER_RECORDS_PER_REQUEST, STATISTIC_AVERAGE,
	 "Records in a request, on average"},
	METER("batch-split", SERIES_PRODUCER, PRODUCER_BATCH_SPLITS, "Batches split for their size"),
	METER("buffer-exhausted", SERIES_PRODUCER, PRODUCER_BUFFER_EXHAUSTED, "Waits for buffer memory"),
	{"buffer-total-bytes", SERIES_PRODUCER, LEVEL_BUFFER_TOTAL, STATISTIC_LEVEL,
	 "Bytes that batches may use"},
	{"buffer-available-bytes", SERIES_PRODUCER, LEVEL_BUFFER_AVAILABLE, STATISTIC_LEVEL,
	 "Bytes that batches may use and do not"},
	{"metadata-age", SERIES_PRODUCER, LEVEL_METADATA_AT, STATISTIC_AGE,
	 "Seconds since metadata was fetched"},
	{"txn-commit-time-ns-total", SERIES_PRODUCER, PRODUCER_COMMIT_TIME_US, STATISTIC_SUM,
	 "Nanoseconds spent on ending rounds", .scale = 1000},

	{"request-rate", SERIES_NETWORK, NETWORK_REQUEST_SIZE, STATISTIC_COUNT_RATE, "Requests a second"},
	{"request-total", SERIES_NETWORK, NETWORK_REQUEST_SIZE, STATISTIC_COUNT, "Requests"},
	SPREAD("request-size", SERIES_NETWORK, NETWORK_REQUEST_SIZE, "Bytes in a request"),
	SPREAD("request-latency", SERIES_NETWORK, NETWORK_LATENCY_US,
		   "Milliseconds until records are acknowledged", US_TO_MS),
	SPREAD("produce-throttle-time", SERIES_NETWORK, NETWORK_THROTTLE_MS,
		   "Milliseconds for which a broker's quota delays a request"),
	METER("response", SERIES_NETWORK, NETWORK_RESPONSES, "Responses"),
	METER("outgoing-byte", SERIES_NETWORK, NETWORK_OUTGOING_BYTES, "Bytes written to brokers"),
	METER("incoming-byte", SERIES_NETWORK, NETWORK_INCOMING_BYTES, "Bytes read from brokers"),
	METER("connection-creation", SERIES_NETWORK, NETWORK_CONNECTIONS_CREATED, "Connections opened"),
	METER("connection-close", SERIES_NETWORK, NETWORK_CONNECTIONS_CLOSED, "Connections closed"),
	METER("successful-authentication", SERIES_NETWORK, NETWORK_AUTHENTICATIONS, "Logins"),
	METER("failed-authentication", SERIES_NETWORK, NETWORK_FAILED_AUTHENTICATIONS, "Failed logins"),
	{"connection-count", SERIES_NETWORK, LEVEL_CONNECTIONS, STATISTIC_LEVEL, "Open connections"},
	{"requests-in-flight", SERIES_NETWORK, LEVEL_REQUESTS_IN_FLIGHT, STATISTIC_LEVEL,
	 "Requests that await a response"},

	{"delivery-rate", SERIES_DELIVERY, DELIVERY_LATENCY_MS, STATISTIC_COUNT_RATE,
	 "Messages delivered a second"},
	{"delivery-total", SERIES_DELIVERY, DELIVERY_LATENCY_MS, STATISTIC_COUNT, "Messages delivered"},
	SPREAD("delivery-latency", SERIES_DELIVERY, DELIVERY_LATENCY_MS,
		   "Milliseconds from commit to delivery"),
	{"round-rate", SERIES_PRODUCER, PRODUCER_COMMIT_TIME_US, STATISTIC_COUNT_RATE,
	 "Rounds of publishing a second"},
	{"round-total", SERIES_PRODUCER, PRODUCER_COMMIT_TIME_US, STATISTIC_COUNT,
	 "Rounds of publishing"},
	METER("round-failure", SERIES_PRODUCER, PRODUCER_ROUNDS_FAILED, "Rounds that failed"),
	{"producer-start-total", SERIES_PRODUCER, PRODUCER_STARTS, STATISTIC_SUM,
	 "Times that the producer has obtained a new id or epoch"},
	{"transaction-version", SERIES_PRODUCER, LEVEL_TRANSACTION_VERSION, STATISTIC_LEVEL,
	 "Kafka's protocol for transactions: 1, 2, or 0 without them"},
	{"partition-count", SERIES_RECORDS, LEVEL_PARTITIONS, STATISTIC_LEVEL,
	 "Partitions of the topic when it was last written", .scope = SCOPE_SUBJECT},
	{NULL},
};
/* clang-format on */
