/*
 * Keeps another database's outbox out of one that publishes.  The relay would take the rows for its
 * own: it would publish the other's history at once, and count its backlog as delivered.
 *
 * This is a check constraint because that binds COPY, INSERT and logical replication alike, holds
 * under pg_dump --disable-triggers, and costs the library's own writes nothing.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "fmgr.h"
#include "postmaster/bgworker.h"
#include "replication/logicalworker.h"
#include "utils/guc.h"

#include "outbox/activation.h"
#include "outbox/workers/state.h"

/* Every dump turns check_function_bodies off.  A superuser who mends a row by hand does not. */
static bool
is_copying_in(void)
{
	return IsLogicalWorker() ||
		   (!check_function_bodies && !creating_extension && MyBgworkerEntry == NULL);
}

/* One that began as a physical copy has the original's activation, and the rows are its own
 * outbox's. */
static bool
is_quiet_subscriber(const Activation *activation)
{
	return IsLogicalWorker() && (!publishing_enabled || activation->pause_reason != NULL);
}

PG_FUNCTION_INFO_V1(kproducer_accepts_restore);

Datum
kproducer_accepts_restore(PG_FUNCTION_ARGS)
{
	if (fcinfo->flinfo->fn_extra != NULL || !is_copying_in())
		PG_RETURN_BOOL(true);

	for (int producer = 0; producer < MAX_PRODUCERS_PER_DATABASE; producer++)
	{
		Activation activation;

		activation_read(producer, &activation);
		if (activation.is_valid && !is_quiet_subscriber(&activation))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot copy another outbox into a database that has its own"),
					errdetail("kproducer.configure() or kproducer.resume() has been called here."),
					errhint("To take the other's outbox and settings, first drop and create the "
							"extension. To keep these, leave out schema kproducer."));
	}

	/* Once is enough for a statement. */
	fcinfo->flinfo->fn_extra = fcinfo->flinfo;
	PG_RETURN_BOOL(true);
}
