/*
 * Messages wait in the backend until their transaction is about to commit.  Only then does it take
 * a position, while it still holds its locks: whoever waits for one of those gets a later position.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/host.h"
#include "outbox/activation.h"
#include "outbox/write/spool.h"
#include "format/message_id.h"
#include "outbox/ring.h"
#include "outbox/read/staged.h"
#include "outbox/schedule/scheduled.h"
#include "outbox/shared.h"
#include "outbox/write/stage.h"

/* What to go back to if a subtransaction aborts.  Made when it first sends or discards. */
typedef struct Savepoint
{
	SubTransactionId id;
	Spool *spool;
	SpoolSize size;
	Spool *scheduled;
	SpoolSize scheduled_size;
	struct Savepoint *outer;
} Savepoint;

/* What the transaction has sent through one producer. */
typedef struct Stage
{
	Spool *spool;
	Spool *scheduled; /* NULL until it has any */
	bool has_copies;
	Oid ring; /* tells whether the extension has been dropped since */
	Savepoint *savepoint;
	Slot *slot; /* once it has a position in flight */
	IndexedChunk last_indexed;
} Stage;

static Stage stages[MAX_PRODUCERS_PER_DATABASE];
static IndexedChunk last_indexed[MAX_PRODUCERS_PER_DATABASE];
static bool has_staged;
static bool is_committing;
static int64 first_serial; /* of this transaction's first message */

static void
check_can_stage(void)
{
	require_preloaded();
	if (XactReadOnly)
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot send a message in a read-only transaction"),
				errhint("Messages are written to the outbox, so send them in a read-write "
						"transaction on the primary."));
	/* A worker's messages would end with it, since only the leader commits. */
	if (IsInParallelMode())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot send a message during a parallel operation"),
				errhint("Mark the function that sends it PARALLEL UNSAFE."));
	if (is_committing)
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot send a message while the transaction is committing"),
				errhint("Send it earlier, from a deferred trigger at the latest."));
}

static void
open_stage(Stage *stage, int producer)
{
	stage->ring = ring_identity(producer);
	if (!has_staged)
		first_serial = spool_next_serial();
	has_staged = true;
	stage->spool = spool_create();
}

static void
prepare_for_rollback(Stage *stage)
{
	SubTransactionId current = GetCurrentSubTransactionId();

	if (current == (stage->savepoint ? stage->savepoint->id : TopSubTransactionId))
		return;

	Savepoint *savepoint = MemoryContextAlloc(TopTransactionContext, sizeof(Savepoint));

	host_assert(stage->savepoint == NULL || stage->savepoint->id < current);
	*savepoint = (Savepoint){current,
							 stage->spool,
							 spool_size(stage->spool),
							 stage->scheduled,
							 spool_size(stage->scheduled),
							 stage->savepoint};
	stage->savepoint = savepoint;
}

static inline Spool *
spool_for(int producer_number)
{
	Stage *stage = &stages[producer_number];

	check_can_stage();
	if (stage->spool == NULL)
		open_stage(stage, producer_number);
	prepare_for_rollback(stage);
	return stage->spool;
}

void
stage_message(int producer_number, Message *message)
{
	spool_append(spool_for(producer_number), message);
}

/* Only a captured or pulled message can have a defect, so that field carries the time. */
void
stage_scheduled(int producer_number, Message *message, int64 deliver_us)
{
	Stage *stage = &stages[producer_number];

	host_assert(bytes_is_null(message->defect));
	spool_for(producer_number);
	if (stage->scheduled == NULL)
		stage->scheduled = spool_create();
	message->defect = (Bytes){(const char *) &deliver_us, sizeof(deliver_us)};
	spool_append(stage->scheduled, message);
	message->defect = NULL_BYTES;
}

void
stage_copy(int producer_number, const Message *message)
{
	spool_append_copy(spool_for(producer_number), message);
	stages[producer_number].has_copies = true;
}

Spool *
stage_spool(int producer)
{
	return stages[producer].spool;
}

Spool *
stage_scheduled_spool(int producer)
{
	return stages[producer].scheduled;
}

bool
stage_is_empty(int producer)
{
	return spool_size(stages[producer].spool).messages == 0 &&
		   spool_size(stages[producer].scheduled).messages == 0;
}

int64
stage_discard(int producer)
{
	Stage *stage = &stages[producer];
	StagedReader *scheduled = staged_open_scheduled(producer);
	int64 count = spool_size(stage->spool).messages;

	if (stage_is_empty(producer))
		return 0;
	while (scheduled && staged_next(scheduled))
		count++;
	prepare_for_rollback(stage);

	/* The old spool stays as it is, for a rollback and for scans that are under way. */
	stage->spool = spool_create();
	stage->scheduled = NULL;
	return count;
}

bool
stage_contains(const uint8 *id)
{
	return has_staged && message_id_serial(id) >= first_serial &&
		   message_id_serial(id) < spool_next_serial();
}

static void
end_subtransaction(Stage *stage, bool committed, SubTransactionId id, SubTransactionId parent)
{
	Savepoint *savepoint = stage->savepoint;

	if (savepoint == NULL || savepoint->id != id)
		return;
	if (!committed)
	{
		stage->spool = savepoint->spool;
		spool_truncate(stage->spool, savepoint->size);
		stage->scheduled = savepoint->scheduled;
		if (stage->scheduled)
			spool_truncate(stage->scheduled, savepoint->scheduled_size);
	}
	/* A parent that has no entry of its own inherits this one. */
	else if (parent != (savepoint->outer ? savepoint->outer->id : TopSubTransactionId))
	{
		savepoint->id = parent;
		return;
	}
	stage->savepoint = savepoint->outer;
	pfree(savepoint);
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *argument)
{
	if (!has_staged || (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB))
		return;
	for (int producer = 0; producer < MAX_PRODUCERS_PER_DATABASE; producer++)
		end_subtransaction(&stages[producer], event == SUBXACT_EVENT_COMMIT_SUB, id, parent);
}

/* Returns the position, or 0 if there is nothing to write. */
static int64
write_to_outbox(Stage *stage, int producer, bool prepared)
{
	SpoolSize size = spool_size(stage->spool);
	ChunkHeader header = {.prepared = prepared, .messages = size.messages, .bytes = size.bytes};
	int64 position = 0;
	int segment;

	host_assert(stage->slot == NULL && (size.messages > 0) == (size.bytes > 0));
	if (!stage_is_empty(producer))
	{
		if (ring_identity(producer) != stage->ring)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot commit messages that were sent before kproducer was dropped"),
					errhint("Drop the extension in a transaction of its own."));

		Slot *slot = slot_acquire(producer);

		/* Until a database is activated, a restore may add rows at higher positions. */
		if (!activation_was_seen(producer, stage->ring))
			slot_reseed(slot);

		position = slot_take_position(slot, &header, &segment);
		stage->slot = slot;
		stage->last_indexed = last_indexed[producer];
		spool_store(stage->spool, producer, segment, position, header,
					stage->has_copies ? NULL : &stage->last_indexed);
		if (stage->scheduled)
			scheduled_store(slot, position);
	}
	return position;
}

int64
stage_write_now(int producer)
{
	Stage *stage = &stages[producer];
	int64 position = stage->spool ? write_to_outbox(stage, producer, false) : 0;

	is_committing = true;
	stage->spool = stage->scheduled = NULL;
	return position;
}

/*
 * Runs once the commit or abort is visible to all.  The relay relies on that: a position that is no
 * longer in flight, and has no rows, will never have any.
 */
static void
finish(XLogRecPtr commit_lsn)
{
	is_committing = false;
	if (!has_staged)
		return;
	for (int producer = 0; producer < MAX_PRODUCERS_PER_DATABASE; producer++)
	{
		if (stages[producer].slot == NULL)
			continue;
		slot_finish_position(stages[producer].slot, commit_lsn);
		if (!XLogRecPtrIsInvalid(commit_lsn))
			last_indexed[producer] = stages[producer].last_indexed;
	}
	memset(stages, 0, sizeof(stages));
	has_staged = false;
}

static void
on_transaction(XactEvent event, void *argument)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			is_committing = true;
			for (int producer = 0; has_staged && producer < MAX_PRODUCERS_PER_DATABASE; producer++)
				if (stages[producer].spool)
					write_to_outbox(&stages[producer], producer, event == XACT_EVENT_PRE_PREPARE);
			spools_close_files();
			break;
		case XACT_EVENT_COMMIT:
			finish(XactLastCommitEnd);
			break;
		case XACT_EVENT_PREPARE:
		case XACT_EVENT_ABORT:
			finish(InvalidXLogRecPtr);
			break;
		default:
			break;
	}
}

void
stage_init(void)
{
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
}
