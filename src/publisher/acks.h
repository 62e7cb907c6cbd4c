/*
 * Pending acknowledgements: a ring of the round's messages, in the order in which they were read.
 * A record's tag is its index here.  It leaves once its placement, and all earlier ones, are
 * stored.
 */
#ifndef PUBLISHER_ACKS_H
#define PUBLISHER_ACKS_H

#include "base/host.h"
#include "format/placement.h"
#include "format/store.h"

#ifndef MAX_PENDING_ACKS
#define MAX_PENDING_ACKS (1 << 17)
#endif

#define NOT_ACKNOWLEDGED (-2)

typedef struct PendingAck
{
	int64_t position;
	int64_t ordinal;
	int64_t identity; /* what a refusal is remembered by */
	int64_t offset;
	int32_t partition;
	bool starts_span;
} PendingAck;

typedef struct PendingAcks
{
	PendingAck *entries; /* a ring */
	int64_t added;
	int64_t written;
	bool at_span_start;
	PlacementWriter writer;
} PendingAcks;

static inline bool
acks_is_full(const PendingAcks *acks)
{
	return acks->added - acks->written == MAX_PENDING_ACKS;
}

static inline uint32_t
acks_next_tag(const PendingAcks *acks)
{
	return (uint32_t) (acks->added % MAX_PENDING_ACKS);
}

static inline void
acks_add(PendingAcks *acks, MessageAddress address, int64_t identity, int32_t partition)
{
	host_assert(!acks_is_full(acks));
	acks->entries[acks_next_tag(acks)] = (PendingAck){
		address.position, address.ordinal, identity, -1, partition, acks->at_span_start};
	acks->added++;
	acks->at_span_start = false;
}

extern void acks_reset(PendingAcks *acks);
extern void acks_receive(PendingAcks *acks, int32_t partition, int64_t base_offset,
						 const uint32_t *tags, int32_t count);

/* Stores full pages, up to the first message that is not acknowledged.  True if there is none. */
extern bool acks_write_pages(PendingAcks *acks, Store *store, int64_t round);

/* Also stores the last, partial page. */
extern void acks_finish(PendingAcks *acks, Store *store, int64_t round);

#endif
