/* kproducer.retry, replay and purge, in all their forms. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "api/arguments.h"
#include "capture/definition.h"
#include "outbox/held/decisions.h"
#include "outbox/purge.h"
#include "outbox/read/replay.h"
#include "pg/unix_time.h"
#include "outbox/workers/control.h"

static Datum
retry(FunctionCallInfo fcinfo, const char *command, bool by_topic)
{
	int64 count = 0;
	ListCell *cell;

	PreventCommandIfReadOnly(command);
	require_argument(fcinfo, 0, by_topic ? "topic" : "id");
	foreach (cell, producers_argument(fcinfo, 1))
	{
		int producer = ((Producer *) lfirst(cell))->number;

		count += by_topic
					 ? decide_topic(producer, DECISION_RETRY, bytes_of_varlena(PG_GETARG_DATUM(0)))
					 : decide_message(producer, DECISION_RETRY, PG_GETARG_UUID_P(0)->data);
	}
	wake_relays_at_commit();
	PG_RETURN_INT64(count);
}

PG_FUNCTION_INFO_V1(kproducer_retry);
PG_FUNCTION_INFO_V1(kproducer_retry_topic);
PG_FUNCTION_INFO_V1(kproducer_replay);

Datum
kproducer_retry(PG_FUNCTION_ARGS)
{
	return retry(fcinfo, "kproducer.retry()", false);
}

Datum
kproducer_retry_topic(PG_FUNCTION_ARGS)
{
	return retry(fcinfo, "kproducer.retry_topic()", true);
}

static int64
time_argument_us(FunctionCallInfo fcinfo, int number, const char *name)
{
	require_argument(fcinfo, number, name);
	return Min(PG_GETARG_TIMESTAMPTZ(number), MAX_POSITION) + UNIX_TO_POSTGRES_US;
}

/* Its consumers would be left with an old version of a row, and nothing would show that. */
static void
refuse_if_captured(const Producer *producer, Bytes topic)
{
	if (definitions_of_topic(producer->name, topic) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot replay topic \"%.*s\" with \"until\", because a table is captured to it",
				   topic.len, topic.data),
			errdetail("The last message of a key could then disagree with the table."),
			errhint("Replay without \"until\"."));
}

/* The forms are (topic, since, [[until,] key,] producer). */
Datum
kproducer_replay(PG_FUNCTION_ARGS)
{
	int key = PG_NARGS() - 2;
	int64 count = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("kproducer.replay()");
	require_argument(fcinfo, 0, "topic");
	if (PG_NARGS() == 4)
		require_argument(fcinfo, key, "key");

	Replay replay = {
		.topic = bytes_of_varlena(PG_GETARG_DATUM(0)),
		.key = key > 1 && !PG_ARGISNULL(key) ? bytes_of_varlena(PG_GETARG_DATUM(key)) : NULL_BYTES,
		.since_us = time_argument_us(fcinfo, 1, "since"),
		.until_us = PG_NARGS() == 5 ? time_argument_us(fcinfo, 2, "until") : PG_INT64_MAX};

	check_topic_name(replay.topic);
	if (replay.until_us < replay.since_us)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"until\" must not be earlier than \"since\""));
	foreach (cell, producers_argument(fcinfo, PG_NARGS() - 1))
	{
		const Producer *producer = lfirst(cell);

		if (replay.until_us < MAX_POSITION)
			refuse_if_captured(producer, replay.topic);
		count += replay_request(producer->number, &replay);
	}
	wake_relays_at_commit();
	PG_RETURN_INT64(count);
}

PG_FUNCTION_INFO_V1(kproducer_purge);

Datum
kproducer_purge(PG_FUNCTION_ARGS)
{
	int64 count = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("kproducer.purge()");
	require_argument(fcinfo, 0, "undelivered");
	foreach (cell, producers_argument(fcinfo, 1))
	{
		const Producer *producer = lfirst(cell);

		count += purge(producer->number, producer->name, PG_GETARG_BOOL(0));
	}
	wake_relays_at_commit();
	PG_RETURN_INT64(count);
}
