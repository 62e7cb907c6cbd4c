/*
 * A message that no receipt covers may be in Kafka all the same: its round may be under way, or the
 * answer to its commit lost.  The slot says up to which position that is possible.  A paused relay
 * asks Kafka, stores a receipt and clears that bound, so the bound is read before each snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "outbox/activation.h"
#include "outbox/discard/pending.h"
#include "outbox/held/held.h"
#include "outbox/read/reader.h"
#include "outbox/read/receipts.h"
#include "outbox/shared.h"

/* Enough for a relay to stop, or to start and take the lease. */
#define DOUBT_WAIT_MS 8000

typedef struct Discard
{
	const uint8 *id; /* NULL for all of the topic */
	Bytes topic;	 /* of the message, once that is found */
	int64 in_doubt_below;
	int64 count;
} Discard;

static bool
is_paused(const Activation *activation)
{
	return activation->is_paused || !activation->is_valid || activation->pause_reason;
}

bool
pending_lock_if_paused(int producer)
{
	Activation activation;

	/* Cancelling a scheduled message too late ends up here, and should lock nothing. */
	activation_read(producer, &activation);
	if (!is_paused(&activation))
		return false;
	activation_lock_pause(producer);
	activation_read(producer, &activation);
	return is_paused(&activation);
}

static DiscardedRange
range_of(const StoredMessage *stored)
{
	const Message *message = &stored->message;

	return (DiscardedRange){
		stored->address.position, stored->address.ordinal, stored->address.ordinal,
		(int64) Max(message->key.len, 0) + Max(message->value.len, 0) + message->headers.len};
}

/* This and the next return false, having changed nothing, if they meet a message in doubt. */
static bool
discard_message(Discard *discard, Ring *ring, Reader *reader, const Cursor *receipt)
{
	const StoredMessage *stored = reader_find(reader, ring, GetActiveSnapshot(), discard->id);

	if (stored == NULL || cursor_covers(receipt, stored->address))
		return true;
	if (stored->address.position < discard->in_doubt_below)
		return false;

	DiscardedRange range = range_of(stored);

	ranges_add(ring->producer, &range);
	discard->topic =
		bytes_of_string(pnstrdup(stored->message.topic.data, stored->message.topic.len));
	discard->count = 1;
	return true;
}

/* A release that no receipt counts may be undone, and its message be held again. */
static bool
has_open_release(Ring *ring, const Cursor *receipt)
{
	RowScan scan;

	rows_begin(&scan, ring->released, "pkey", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, Int32GetDatum(ring->producer)),
			   GT(RELEASED_NUMBER, Int64GetDatum(receipt->releases)));
	return rows_first(&scan);
}

static bool
discard_topic(Discard *discard, Ring *ring, Reader *reader, const Cursor *receipt)
{
	Span span = {.last_position = FIRST_WRITER_POSITION - 1};
	DiscardedRange open = {0};
	const StoredMessage *stored;

	if (discard->in_doubt_below == MAX_POSITION ||
		(discard->in_doubt_below > 0 && has_open_release(ring, receipt)))
		return false;
	while (cursor_next_span(receipt, &cursor_of_everything, span.last_position, &span))
	{
		reader_seek(reader, ring, GetActiveSnapshot(), &span);
		while ((stored = reader_next(reader)))
		{
			if (!bytes_equal(stored->message.topic, discard->topic))
				continue;
			/* Positions rise, so this is the first of the topic. */
			if (stored->address.position < discard->in_doubt_below)
				return false;

			DiscardedRange range = range_of(stored);

			if (range.position == open.position && range.first_ordinal == open.last_ordinal + 1)
			{
				range.first_ordinal = open.first_ordinal;
				range.bytes += open.bytes;
			}
			else if (discard->count > 0)
				ranges_add(ring->producer, &open);
			open = range;
			discard->count++;
		}
	}
	if (discard->count > 0)
		ranges_add(ring->producer, &open);
	return true;
}

static bool
try_discarding(Discard *discard, int producer)
{
	Ring *ring = ring_open(producer);
	Reader *reader = reader_create();
	Cursor receipt;

	PushCopiedSnapshot(GetLatestSnapshot());
	receipts_last(ring, GetActiveSnapshot(), &receipt);

	bool is_done = (discard->id ? discard_message : discard_topic)(discard, ring, reader, &receipt);

	reader_end(reader);
	PopActiveSnapshot();
	ring_close(ring);
	CommandCounterIncrement();
	return is_done;
}

static void
discard_once_certain(Discard *discard, int producer)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), DOUBT_WAIT_MS);
	Activation activation;

	activation_read(producer, &activation);

	/* A copy has no relay to ask Kafka, and cannot know what its original has sent anyway. */
	bool is_copy = !activation.is_valid || activation.pause_reason;
	Slot *slot = is_copy ? NULL : slot_acquire(producer);

	if (slot && activation.is_pause_uncommitted)
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot discard pending messages in the transaction that paused their "
					   "producer"),
				errhint("Commit first: the relay goes on until then."));
	for (;;)
	{
		discard->in_doubt_below = slot ? slot_read(slot).in_doubt_below : 0;
		if (try_discarding(discard, producer))
			break;
		if (!slot_await_progress(slot, deadline))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot discard a message that Kafka may already have"),
					errdetail("The outcome of the producer's last round is not known."),
					errhint("Leave the producer paused, and try again when Kafka can be reached."));
	}
	ConditionVariableCancelSleep();
}

char *
pending_discard_message(int producer, const uint8 *id)
{
	Discard discard = {.id = id};

	discard_once_certain(&discard, producer);
	return discard.count > 0 ? (char *) discard.topic.data : NULL;
}

int64
pending_discard_topic(int producer, Bytes topic)
{
	Discard discard = {.topic = topic};

	discard_once_certain(&discard, producer);
	return discard.count;
}
