/* Arguments that several SQL functions take. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "pg/catalog.h"
#include "outbox/shared.h"

const Producer *
producer_argument(FunctionCallInfo fcinfo, int number)
{
	require_preloaded();
	extension_check_version();
	return producer_by_name(
		PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number)), false);
}

List *
producers_argument(FunctionCallInfo fcinfo, int number)
{
	require_preloaded();
	extension_check_version();
	if (PG_ARGISNULL(number) && all_producers() != NIL)
		return all_producers();
	return list_make1((Producer *) producer_argument(fcinfo, number));
}

TimestampTz
deadline_argument(FunctionCallInfo fcinfo, int number)
{
	require_argument(fcinfo, number, "timeout");
	return DatumGetTimestampTz(DirectFunctionCall2(timestamptz_pl_interval,
												   TimestampTzGetDatum(GetCurrentTimestamp()),
												   PG_GETARG_DATUM(number)));
}

void
require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name));
}
