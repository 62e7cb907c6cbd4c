/*
 * Without this check such messages would be stored with no relay to publish them, or would go to
 * the cluster of the next producer that gets the same number.
 *
 * Transaction callbacks run in the reverse order of their registration, so ours runs after the
 * messages have been written.  That took a lock which conflicts with drop_producer(): either the
 * drop has committed and we know of it, or it will find our messages.
 */
#include "postgres.h"

#include "access/xact.h"

#include "outbox/shared.h"
#include "outbox/write/stage.h"
#include "send/commit_check.h"

static int producers_used; /* a bit for each number */
static pg_uuid_t identities[MAX_PRODUCERS_PER_DATABASE];

void
commit_check_note(const Producer *producer)
{
	if (likely(producers_used & (1 << producer->number)))
		return;
	producers_used |= 1 << producer->number;
	identities[producer->number] = producer->identity;
}

static void
check_producer(int number)
{
	if (stage_is_empty(number))
		return;

	const Producer *producer = producer_by_number(number);

	if (producer == NULL || memcmp(&producer->identity, &identities[number], UUID_LEN) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot commit messages whose producer has been dropped"));
}

static void
on_transaction(XactEvent event, void *argument)
{
	bool is_committing = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;

	for (int number = 0; is_committing && producers_used >> number != 0; number++)
		if (producers_used & (1 << number))
			check_producer(number);
	producers_used = 0;
}

void
commit_check_init(void)
{
	RegisterXactCallback(on_transaction, NULL);
}
