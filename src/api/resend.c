/* kproducer.retry, discard and replay, in all their forms. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "api/arguments.h"
#include "outbox/held/decisions.h"
#include "outbox/read/replay.h"
#include "relay/control.h"

static Datum
decide(FunctionCallInfo fcinfo, const char *command, Decision decision, bool by_topic)
{
	int64 count = 0;
	ListCell *cell;

	PreventCommandIfReadOnly(command);
	require_argument(fcinfo, 0, by_topic ? "topic" : "id");
	foreach (cell, producers_argument(fcinfo, 1))
	{
		int producer = ((Producer *) lfirst(cell))->number;

		count += by_topic ? decide_topic(producer, decision, datum_bytes(PG_GETARG_DATUM(0)))
						  : decide_message(producer, decision, PG_GETARG_UUID_P(0)->data);
	}
	control_settings_changed();
	PG_RETURN_INT64(count);
}

PG_FUNCTION_INFO_V1(kproducer_retry);
PG_FUNCTION_INFO_V1(kproducer_retry_topic);
PG_FUNCTION_INFO_V1(kproducer_discard);
PG_FUNCTION_INFO_V1(kproducer_discard_topic);
PG_FUNCTION_INFO_V1(kproducer_replay);

Datum
kproducer_retry(PG_FUNCTION_ARGS)
{
	return decide(fcinfo, "kproducer.retry()", DECISION_RETRY, false);
}

Datum
kproducer_retry_topic(PG_FUNCTION_ARGS)
{
	return decide(fcinfo, "kproducer.retry_topic()", DECISION_RETRY, true);
}

Datum
kproducer_discard(PG_FUNCTION_ARGS)
{
	return decide(fcinfo, "kproducer.discard()", DECISION_DISCARD, false);
}

Datum
kproducer_discard_topic(PG_FUNCTION_ARGS)
{
	return decide(fcinfo, "kproducer.discard_topic()", DECISION_DISCARD, true);
}

Datum
kproducer_replay(PG_FUNCTION_ARGS)
{
	int64 count = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("kproducer.replay()");
	require_argument(fcinfo, 0, "topic");
	require_argument(fcinfo, 1, "since");

	Bytes topic = datum_bytes(PG_GETARG_DATUM(0));

	check_topic_name(topic);
	foreach (cell, producers_argument(fcinfo, 2))
		count +=
			replay_request(((Producer *) lfirst(cell))->number, topic, PG_GETARG_TIMESTAMPTZ(1));
	control_settings_changed();
	PG_RETURN_INT64(count);
}
