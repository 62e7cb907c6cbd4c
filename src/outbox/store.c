/* The store on PostgreSQL: transactions, surveys, messages and receipts. */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "pg/catalog.h"
#include "outbox/durability.h"
#include "outbox/held/held.h"
#include "outbox/read/receipts.h"
#include "outbox/read/replay.h"
#include "outbox/startup.h"
#include "outbox/store_server.h"
#include "outbox/workers/term_check.h"

Store *
store_create(Slot *slot, bool (*settings_are_current)(void))
{
	Store *store = MemoryContextAllocZero(TopMemoryContext, sizeof(Store));

	store->slot = slot;
	store->producer = slot->producer;
	store->extension = get_extension_oid(EXTENSION_NAME, false);
	store->ring_identity = slot->ring;
	store->settings_are_current = settings_are_current;
	store->in_flight = MemoryContextAlloc(TopMemoryContext, MaxBackends * sizeof(int64));
	return store;
}

void
store_begin(Store *store)
{
	if (store->open.ring)
		return;
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();

	extension_lock(store->extension);
	if (ring_identity(store->producer) != store->ring_identity ||
		store->slot->ring != store->ring_identity)
		proc_exit(0);

	store->open.ring = ring_open(store->producer);
	PushCopiedSnapshot(GetTransactionSnapshot());
}

void
store_commit(Store *store)
{
	struct StoreTransaction *open = &store->open;

	if (open->ring == NULL)
		return;
	chunk_scan_end(&open->transactions);
	rows_end(&open->lane.chain.rows);
	rows_end(&open->chain.chain.rows);
	if (open->reader)
		reader_end(open->reader);
	if (open->held)
		table_close(open->held, NoLock);
	if (open->released)
		table_close(open->released, NoLock);
	ring_close(open->ring);
	UnregisterSnapshot(open->survey_snapshot);
	PopActiveSnapshot();
	CommitTransactionCommand();

	if (open->has_receipt)
		ConditionVariableBroadcast(&store->slot->progress);
	memset(open, 0, sizeof(*open));
}

void
store_abort(Store *store)
{
	AbortCurrentTransaction();
	memset(&store->open, 0, sizeof(store->open));
}

uint64
store_incarnation(Store *store, int64 *first_position)
{
	Slot slot = slot_read(store->slot);

	*first_position = slot.first_position;
	return slot.incarnation;
}

void
store_commit_durably(Store *store)
{
	store_commit(store);
	store->needed_lsn = Max(store->needed_lsn, XactLastCommitEnd);
}

bool
store_is_durable(Store *store)
{
	TermCheckState term = term_check_read(store->slot).state;

	/* Every round waits here before it sends, and at a gateway it also waits for the puller. */
	if (term != TERM_CHECK_NEEDLESS && term != TERM_CHECK_PASSED)
		return false;
	if (store->needs_all_wal)
		store->needed_lsn = end_of_inserted_wal();
	store->needs_all_wal = false;
	return wal_is_durable(store->needed_lsn);
}

/*
 * A commit is visible a moment before it sends its invalidations, and releases its locks after
 * them.  So while nobody holds this lock, we have heard of every change that a snapshot shows.
 */
static LOCKTAG
settings_change_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, InvalidOid, 0);
	return tag;
}

void
store_note_settings_change(void)
{
	LOCKTAG tag = settings_change_tag();

	LockAcquire(&tag, AccessShareLock, false, false);
}

bool
store_survey(Store *store, Survey *survey)
{
	Slot *slot = store->slot;

	store_begin(store);
	SpinLockAcquire(&slot->mutex);
	survey->next_position = slot->next_position;
	slot->sleeper = MyLatch;
	SpinLockRelease(&slot->mutex);

	survey->in_flight = store->in_flight;
	survey->in_flight_count = store->in_flight_count =
		slot_positions_in_flight(slot, store->in_flight);

	/* Writers that are no longer in flight have put the end of their commit in the slot. */
	store->needed_lsn = Max(store->needed_lsn, slot_read(slot).commit_lsn);

	UnregisterSnapshot(store->open.survey_snapshot);
	store->open.survey_snapshot = RegisterSnapshot(GetLatestSnapshot());

	LOCKTAG tag = settings_change_tag();

	store->is_settings_change_open = LockWaiterCount(&tag) > 0;
	return store_survey_is_current(store);
}

/* A pause or a setting that committed before a message, or with it, must apply to it. */
bool
store_survey_is_current(Store *store)
{
	AcceptInvalidationMessages();
	return store->settings_are_current();
}

void
store_seek_transactions(Store *store, int64 first_position, int64 last_position)
{
	InitDirtySnapshot(store->open.dirty);
	chunk_scan_begin(&store->open.transactions, store->open.ring, &store->open.dirty,
					 first_position, last_position, FIRST_CHUNKS_ONLY);
}

const SurveyedTransaction *
store_next_transaction(Store *store)
{
	ChunkScan *scan = &store->open.transactions;
	SurveyedTransaction *transaction = &store->open.surveyed;

	if (!chunk_scan_next(scan))
		return NULL;

	TransactionId xid = HeapTupleHeaderGetXmin(scan->current->tuple->t_data);

	transaction->position = scan->position;
	transaction->committed = table_tuple_satisfies_snapshot(
		scan->current->table, scan->current->scan->slot, store->open.survey_snapshot);
	chunk_scan_header(scan, &transaction->header);
	transaction->was_prepared_at_startup =
		transaction->header.prepared && scan->position < store->slot->first_position &&
		was_prepared_at_startup(HeapTupleHeaderGetRawXmin(scan->current->tuple->t_data));

	/* It has committed, so this waits only until it has sent its invalidations. */
	if (transaction->committed && store->is_settings_change_open && TransactionIdIsNormal(xid))
		XactLockTableWait(xid, NULL, NULL, XLTW_None);

	/* The slot does not have the end of such a commit's record, so wait for all WAL. */
	if (transaction->committed &&
		(transaction->header.prepared ||
		 bsearch(&scan->position, store->in_flight, store->in_flight_count, sizeof(int64),
				 compare_positions)))
		store->needs_all_wal = true;
	return transaction;
}

void
store_seek_messages(Store *store, const Span *span)
{
	store_begin(store);
	if (store->open.reader == NULL)
		store->open.reader = reader_create();

	reader_seek(store->open.reader, store->open.ring, GetActiveSnapshot(), span);
}

const StoredMessage *
store_next_message(Store *store)
{
	return reader_next(store->open.reader);
}

void
store_last_receipt(Store *store, Cursor *cursor)
{
	store_begin(store);
	receipts_last(store->open.ring, SnapshotSelf, cursor);
}

/* Only this process changes the slot's segment, so it can read that without the lock. */
static int
current_segment(Store *store)
{
	store_begin(store);
	return store->slot->segment;
}

void
store_write_receipt(Store *store, const Cursor *cursor)
{
	receipts_write(store->producer, current_segment(store), cursor);
	store->open.has_receipt = true;
}

void
store_write_placements(Store *store, int64 round, MessageAddress first, Bytes page)
{
	if (round != store->page_round)
		store->page_number = 0;
	store->page_round = round;
	receipts_write_page(store->producer, current_segment(store), round, ++store->page_number, first,
						page);
}

void
store_write_seal(Store *store, int64 round)
{
	receipts_write_seal(store->producer, current_segment(store), round);
}

bool
store_has_seal(Store *store, int64 round)
{
	store_begin(store);
	return receipts_have_seal(store->open.ring, SnapshotSelf, round);
}

void
store_roll_back(Store *store, const Cursor *cursor)
{
	store_begin(store);
	receipts_delete_after(store->producer, SnapshotSelf, cursor->round);
	held_roll_back(store->producer, cursor);
	held_see_own_changes();
}

bool
store_copy_replay(Store *store, const Cursor *delivered, int64 position)
{
	int segment = current_segment(store);

	return replay_copy(store->open.ring, segment, delivered, position);
}
