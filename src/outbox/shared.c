/* The slots in shared memory, and each backend's positions in flight. */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "pg/compat.h"
#include "pg/catalog.h"
#include "base/host.h"
#include "outbox/activation.h"
#include "outbox/durability.h"
#include "outbox/read/receipts.h"
#include "outbox/segments.h"
#include "outbox/shared.h"
#include "pg/unix_time.h"

typedef struct Writer
{
	pg_atomic_uint32 database;
	pg_atomic_uint64 positions[MAX_PRODUCERS_PER_DATABASE]; /* 0 for none */
} Writer;

int max_slots = 64;

static Slot *slots;
static Writer *writers;
static LWLock *allocation_lock;
static Slot *borrowed[MAX_PRODUCERS_PER_DATABASE];

Size
shared_size(void)
{
	return add_size(mul_size(max_slots, sizeof(Slot)), mul_size(MaxBackends, sizeof(Writer)));
}

void
shared_attach(void)
{
	bool found;

	allocation_lock = &GetNamedLWLockTranche(EXTENSION_NAME)->lock;
	slots = ShmemInitStruct("kproducer slots", max_slots * sizeof(Slot), &found);
	writers = ShmemInitStruct("kproducer writers", MaxBackends * sizeof(Writer), &found);
	if (found)
		return;

	memset(slots, 0, max_slots * sizeof(Slot));
	for (int i = 0; i < max_slots; i++)
	{
		SpinLockInit(&slots[i].mutex);
		ConditionVariableInit(&slots[i].progress);
	}
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u32(&writers[i].database, InvalidOid);
		for (int producer = 0; producer < MAX_PRODUCERS_PER_DATABASE; producer++)
			pg_atomic_init_u64(&writers[i].positions[producer], 0);
	}
}

void
require_preloaded(void)
{
	if (slots == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("kproducer is not loaded through \"shared_preload_libraries\""),
				errhint("Add kproducer to \"shared_preload_libraries\" and restart the server."));
}

Slot *
slot_at(int index)
{
	return &slots[index];
}

int
slot_index(const Slot *slot)
{
	return (int) (slot - slots);
}

Slot
slot_read(Slot *slot)
{
	SpinLockAcquire(&slot->mutex);

	Slot copy = *slot;

	SpinLockRelease(&slot->mutex);
	return copy;
}

void
slot_set_doubt(Slot *slot, int64 below_position)
{
	SpinLockAcquire(&slot->mutex);
	slot->in_doubt_below = below_position;
	SpinLockRelease(&slot->mutex);
	ConditionVariableBroadcast(&slot->progress);
}

bool
slot_await_progress(Slot *slot, TimestampTz deadline)
{
	TimestampTz now = GetCurrentTimestamp();

	if (now >= deadline)
		return false;

	/* Not all that a caller waits for is a receipt: a discard is not. */
	ConditionVariableTimedSleep(&slot->progress, Min((deadline - now) / 1000 + 1, 200),
								extension_wait_event("KproducerDelivery"));
	return true;
}

static Slot *
search(Oid database, int producer)
{
	for (int i = 0; i < max_slots; i++)
		if (slots[i].database == database && slots[i].producer == producer)
			return &slots[i];
	return NULL;
}

Slot *
slot_find(int producer)
{
	/* A kept slot cannot be freed while we are connected to its database. */
	static Slot *known[MAX_PRODUCERS_PER_DATABASE];

	require_preloaded();
	if (known[producer] == NULL)
	{
		LWLockAcquire(allocation_lock, LW_SHARED);

		Slot *slot = search(MyDatabaseId, producer);

		known[producer] = slot && slot->is_kept ? slot : NULL;
		LWLockRelease(allocation_lock);
	}
	return known[producer] ? known[producer] : borrowed[producer];
}

/*
 * Starting from the clock keeps positions apart from those that a lost primary or the source of a
 * dump has used.  That only saves trouble: safety rests on the stored rows and the incarnation.
 */
static void
read_seed(int producer, Slot *seed)
{
	Ring *ring = ring_open(producer);
	SnapshotData dirty;
	Cursor receipt;
	ChunkHeader header;
	Segment segments[RING_SIZE];

	InitDirtySnapshot(dirty);
	receipts_last(ring, SnapshotSelf, &receipt);

	int64 last = ring_last_transaction(ring, &dirty, &header);

	*seed = (Slot){.segment = segments_read(producer, segments)};
	if (last > 0)
	{
		seed->committed_us = header.committed_us;
		seed->messages = header.messages_before + header.messages;
		seed->bytes = header.bytes_before + header.bytes;
	}
	seed->in_doubt_below = last > 0 || receipt.holds > 0 ? last + 1 : 0;
	last = Max(last, Max(receipt.high_water, receipt.first_position));
	seed->next_position = Max(last + 1, unix_now_us());
	seed->commit_lsn = end_of_inserted_wal();
	if (!pg_strong_random(&seed->incarnation, sizeof(seed->incarnation)))
		elog(ERROR, "could not generate a random number");
	ring_close(ring);
}

static void
apply_seed(Slot *slot, const Slot *seed)
{
	slot->incarnation = seed->incarnation;
	slot->first_position = slot->next_position = seed->next_position;
	slot->segment = seed->segment;
	slot->committed_us = seed->committed_us;
	slot->messages = seed->messages;
	slot->bytes = seed->bytes;
	slot->bytes_gone = -MAX_POSITION; /* unknown, since old held messages count too */
	slot->commit_lsn = seed->commit_lsn;
	slot->first_newly_scheduled = START_OF_SCHEDULE;
	slot->in_doubt_below = seed->in_doubt_below;
}

Slot *
slot_acquire(int producer)
{
	Slot *slot = slot_find(producer);
	Oid ring = ring_identity(producer);
	Slot seed;

	if (slot && slot->ring == ring)
		return slot;

	bool is_activated = activation_was_seen(producer, ring);

	/*
	 * Nobody can write before the slot is there, so what this reads stays true.  A borrowed slot
	 * may come and go meanwhile, but whoever writes through one seeds it again first.
	 */
	read_seed(producer, &seed);

	LWLockAcquire(allocation_lock, LW_EXCLUSIVE);
	slot = search(MyDatabaseId, producer);
	if (slot == NULL)
		slot = search(InvalidOid, 0);
	if (slot && slot->ring != ring)
	{
		SpinLockAcquire(&slot->mutex);
		apply_seed(slot, &seed);
		slot->database = MyDatabaseId;
		slot->producer = producer;
		slot->ring = ring;
		SpinLockRelease(&slot->mutex);
	}
	if (slot && is_activated)
		slot->is_kept = true;
	else if (slot && borrowed[producer] == NULL)
	{
		slot->borrowers++;
		borrowed[producer] = slot;
	}
	LWLockRelease(allocation_lock);

	if (slot == NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("this server has room for only %d producers", max_slots),
				errhint("Raise \"kproducer.max_producers\" and restart the server."));
	return slot;
}

void
slot_keep(Slot *slot)
{
	LWLockAcquire(allocation_lock, LW_EXCLUSIVE);
	slot->is_kept = true;
	LWLockRelease(allocation_lock);
}

static void
vacate(Slot *slot)
{
	host_assert(LWLockHeldByMeInMode(allocation_lock, LW_EXCLUSIVE) && slot->borrowers == 0);
	SpinLockAcquire(&slot->mutex);
	slot->database = slot->ring = InvalidOid;
	slot->producer = 0;
	slot->is_kept = false;
	slot->sleeper = NULL;
	SpinLockRelease(&slot->mutex);
}

void
slot_free(Slot *slot)
{
	LWLockAcquire(allocation_lock, LW_EXCLUSIVE);
	vacate(slot);
	LWLockRelease(allocation_lock);
}

void
slots_return_borrowed(void)
{
	for (int producer = 0; producer < MAX_PRODUCERS_PER_DATABASE; producer++)
	{
		Slot *slot = borrowed[producer];

		if (slot == NULL)
			continue;
		LWLockAcquire(allocation_lock, LW_EXCLUSIVE);
		if (--slot->borrowers == 0 && !slot->is_kept)
			vacate(slot);
		LWLockRelease(allocation_lock);
		borrowed[producer] = NULL;
	}
}

void
slot_reseed(Slot *slot)
{
	Slot seed;

	read_seed(slot->producer, &seed);

	SpinLockAcquire(&slot->mutex);
	seed.incarnation = slot->incarnation;
	seed.next_position = Max(seed.next_position, slot->next_position);
	seed.committed_us = Max(seed.committed_us, slot->committed_us);
	seed.messages = Max(seed.messages, slot->messages);
	seed.bytes = Max(seed.bytes, slot->bytes);
	apply_seed(slot, &seed);
	SpinLockRelease(&slot->mutex);
}

static Writer *
my_writer(void)
{
	return &writers[MyProc - ProcGlobal->allProcs];
}

int64
slot_take_position(Slot *slot, ChunkHeader *header, int *segment)
{
	int64 now_us = unix_now_us();

	pg_atomic_write_u32(&my_writer()->database, MyDatabaseId);

	SpinLockAcquire(&slot->mutex);

	int64 position = slot->next_position++;

	pg_atomic_write_u64(&my_writer()->positions[slot->producer], position);
	*segment = slot->segment;
	header->incarnation = slot->incarnation;
	header->committed_us = slot->committed_us = steady_time_us(slot->committed_us, now_us);
	header->messages_before = slot->messages;
	header->bytes_before = slot->bytes;
	slot->messages += header->messages;
	slot->bytes += header->bytes;
	SpinLockRelease(&slot->mutex);
	return position;
}

void
slot_finish_position(Slot *slot, XLogRecPtr commit_lsn)
{
	Latch *sleeper = NULL;

	SpinLockAcquire(&slot->mutex);
	if (!XLogRecPtrIsInvalid(commit_lsn))
	{
		slot->commit_lsn = Max(slot->commit_lsn, commit_lsn);
		sleeper = slot->sleeper;
		slot->sleeper = NULL;
	}
	pg_atomic_write_u64(&my_writer()->positions[slot->producer], 0);
	SpinLockRelease(&slot->mutex);

	if (sleeper)
		SetLatch(sleeper);
}

int
compare_positions(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

int
slot_positions_in_flight(const Slot *slot, int64 *positions)
{
	int count = 0;

	for (int i = 0; i < MaxBackends; i++)
	{
		if (pg_atomic_read_u32(&writers[i].database) != slot->database)
			continue;
		positions[count] = (int64) pg_atomic_read_u64(&writers[i].positions[slot->producer]);
		count += positions[count] != 0;
	}
	pg_memory_barrier();
	qsort(positions, count, sizeof(int64), compare_positions);
	return count;
}
