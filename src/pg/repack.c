/*
 * While pg_repack copies a table, a trigger of its own logs the changes, which it then applies to
 * the copy.  A write that did not fire that trigger would be lost when the copy takes over.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/repack.h"

static void
fire(Relation table, int index, TriggerEvent event, HeapTuple tuple)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer repack", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);

	/* The trigger runs a query, during which the relation cache may free its own copy. */
	TriggerData data = {.type = T_TriggerData,
						.tg_event = event | TRIGGER_EVENT_ROW | TRIGGER_EVENT_AFTER,
						.tg_relation = table,
						.tg_trigtuple = tuple,
						.tg_trigger = &CopyTriggerDesc(table->trigdesc)->triggers[index]};
	FmgrInfo function;

	LOCAL_FCINFO(call, 0);
	fmgr_info(data.tg_trigger->tgfoid, &function);
	InitFunctionCallInfoData(*call, &function, 0, InvalidOid, (Node *) &data, NULL);

	/* A transaction that is committing has no snapshot left. */
	PushActiveSnapshot(GetTransactionSnapshot());
	FunctionCallInvoke(call);
	PopActiveSnapshot();
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
}

void
repack_note_change(Relation table, TriggerEvent event, HeapTuple tuple)
{
	for (int i = 0; table->trigdesc && i < table->trigdesc->numtriggers; i++)
		if (strcmp(table->trigdesc->triggers[i].tgname, "repack_trigger") == 0)
			fire(table, i, event, tuple);
}
