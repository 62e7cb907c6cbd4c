/* Measuring the backlog from chunk headers, and making senders wait while it is too large. */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xlog.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "outbox/discard/ranges.h"
#include "outbox/held/decisions.h"
#include "outbox/held/held.h"
#include "outbox/write/backlog.h"
#include "outbox/read/receipts.h"
#include "outbox/shared.h"

#define EXACT_TRANSACTIONS_FOR_WRITERS 64

/* Counts one transaction, less the `done` messages that have been delivered already. */
static void
add(Backlog *backlog, const ChunkHeader *header, int64 done)
{
	int64 messages = Max(header->messages - done, 0);

	backlog->messages += messages;
	backlog->bytes +=
		(int64) ((double) header->bytes * (double) messages / (double) header->messages);
	if (backlog->oldest_us == 0)
		backlog->oldest_us = header->committed_us;
}

/* Counts all transactions after `counted` at once, from the running totals in the headers. */
static void
add_from_totals(Backlog *backlog, Ring *ring, Snapshot snapshot, const ChunkHeader *counted)
{
	ChunkHeader last = *counted;

	ring_last_transaction(ring, snapshot, &last);
	backlog->messages +=
		Max(last.messages_before + last.messages - counted->messages_before - counted->messages, 0);
	backlog->bytes +=
		Max(last.bytes_before + last.bytes - counted->bytes_before - counted->bytes, 0);
}

/*
 * The sum is kept in the slot, so that only newly held messages need to be read.  It starts anew
 * when any have left.  A transaction that has changed the table may still roll back, so it
 * keeps its sum to itself.
 */
static int64
held_bytes(Ring *ring, const Cursor *cursor, int64 discarded)
{
	Slot *slot = slot_find(ring->producer);
	HeldSum sum = slot ? slot_read(slot).held : (HeldSum){0};
	RowScan scan;

	if (sum.ring != ring_identity(ring->producer) || sum.holds > cursor->holds ||
		sum.releases != cursor->releases || sum.discarded != discarded)
		sum = (HeldSum){ring_identity(ring->producer), 0, cursor->releases, discarded, 0};
	rows_begin(&scan, ring->held, "pkey", ForwardScanDirection, SnapshotSelf,
			   EQ(HELD_PRODUCER, Int32GetDatum(ring->producer)),
			   GT(HELD_NUMBER, Int64GetDatum(sum.holds)),
			   LE(HELD_NUMBER, Int64GetDatum(cursor->holds)));
	while (rows_next(&scan))
		sum.bytes += (int64) toast_raw_datum_size(scan.row.values[HELD_MESSAGE]);
	rows_end(&scan);
	sum.holds = cursor->holds;

	if (slot && !CheckRelationLockedByMe(ring->held, RowExclusiveLock, false))
	{
		SpinLockAcquire(&slot->mutex);
		slot->held = sum;
		SpinLockRelease(&slot->mutex);
	}
	return sum.bytes;
}

static void
subtract_discarded(Backlog *backlog, Ring *ring, Snapshot snapshot, const Span *span)
{
	RangeScan scan;
	const DiscardedRange *range = &scan.range;

	for (ranges_begin(&scan, ring, snapshot, span->start);
		 range->position <= span->last_position && range->position != PG_INT64_MAX;
		 ranges_next(&scan))
	{
		int64 first = range->position == span->start.position
						  ? Max(range->first_ordinal, span->start.ordinal)
						  : range->first_ordinal;

		backlog->messages -= range->last_ordinal - first + 1;
		backlog->bytes -= range->bytes;
	}
	rows_end(&scan.rows);
}

void
backlog_measure(Ring *ring, Snapshot snapshot, int exact_transactions, Backlog *backlog)
{
	DecisionTotals decisions = decision_totals(ring->producer);
	ChunkScan scan = {0};
	Span span = {.last_position = 0};
	Cursor receipt;

	receipts_last(ring, snapshot, &receipt);
	*backlog = (Backlog){.held = Max(receipt.holds - receipt.releases - decisions.discarded, 0)};
	while (cursor_next_span(&receipt, &cursor_of_everything, span.last_position, &span))
	{
		chunk_scan_begin(&scan, ring, snapshot, span.start.position, span.last_position,
						 FIRST_CHUNKS_ONLY);
		while (chunk_scan_next(&scan))
		{
			ChunkHeader header;

			/* A corrupt chunk is skipped, so that status can show the relay's error about it. */
			if (!chunk_header_decode(&scan.data, &header) || header.messages == 0)
				continue;
			add(backlog, &header, scan.position == span.start.position ? span.start.ordinal : 0);
			if (--exact_transactions <= 0 && scan.position > receipt.high_water)
			{
				add_from_totals(backlog, ring, snapshot, &header);
				break;
			}
		}
		subtract_discarded(backlog, ring, snapshot, &span);
	}
	chunk_scan_end(&scan);
	if (backlog->messages <= 0)
		*backlog = (Backlog){.held = backlog->held};
	backlog->bytes = Max(backlog->bytes, 0);
	if (backlog->held > 0)
		backlog->bytes += held_bytes(ring, &receipt, decisions.discarded);
}

/* Also updates the slot, so that senders can skip this until they have written enough. */
static int64
remeasure(Slot *slot)
{
	int64 written = slot_read(slot).bytes;
	Ring *ring = ring_open(slot->producer);
	Backlog backlog;

	backlog_measure(ring, SnapshotSelf, EXACT_TRANSACTIONS_FOR_WRITERS, &backlog);
	ring_close(ring);

	SpinLockAcquire(&slot->mutex);
	slot->bytes_gone = written - backlog.bytes;
	SpinLockRelease(&slot->mutex);
	return backlog.bytes;
}

void
backlog_wait_for_room(int producer_number, int64 max_bytes, int max_block_ms)
{
	if (RecoveryInProgress())
		return; /* stage_message() will raise the error */

	Slot *slot = slot_find(producer_number);
	Slot known = slot ? slot_read(slot) : (Slot){0};

	if (slot && known.bytes - known.bytes_gone <= max_bytes)
		return;

	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) max_block_ms);
	int64 bytes;

	slot = slot_acquire(producer_number);
	ConditionVariablePrepareToSleep(&slot->progress);
	while ((bytes = remeasure(slot)) > max_bytes && slot_await_progress(slot, deadline))
		continue;
	ConditionVariableCancelSleep();

	if (bytes > max_bytes)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("the backlog of " INT64_FORMAT
					   " bytes exceeds \"backlog.max.bytes\" (" INT64_FORMAT ")",
					   bytes, max_bytes),
				errdetail("It did not shrink enough within \"max.block.ms\" (%d).", max_block_ms),
				errhint("kproducer.status shows why messages are not leaving."));
}
