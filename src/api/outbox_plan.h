/* Planning a scan of kproducer.outbox. */
#ifndef API_OUTBOX_PLAN_H
#define API_OUTBOX_PLAN_H

#include "foreign/fdwapi.h"

/* The plan's fdw_private.  Its fdw_exprs has the value that each of the columns must equal. */
enum OutboxPlanItem
{
	OUTBOX_PLAN_COLUMNS,
	OUTBOX_PLAN_NEEDS_PAYLOAD
};

extern void outbox_set_planner(FdwRoutine *routine);

#endif
