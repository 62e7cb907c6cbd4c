#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "pg/subtransaction.h"

ErrorData *
try_in_subtransaction(void (*function)(void *), void *argument)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner resources = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		function(argument);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = resources;
	return error;
}

static bool
is_transient(int sqlstate)
{
	int category = ERRCODE_TO_CATEGORY(sqlstate);

	return category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES || sqlstate == ERRCODE_LOCK_NOT_AVAILABLE;
}

char *
try_unless_transient(void (*function)(void *), void *argument)
{
	ErrorData *error = try_in_subtransaction(function, argument);

	if (error != NULL && is_transient(error->sqlerrcode))
		ReThrowError(error);
	return error != NULL ? error->message : NULL;
}
