/* The messages of a round, in order, from being sent or held until their placement is stored. */
#ifndef PUBLISHER_LEDGER_H
#define PUBLISHER_LEDGER_H

#include "format/placement.h"
#include "format/store.h"

#ifndef LEDGER_SIZE
#define LEDGER_SIZE (1 << 17)
#endif

#define LEDGER_UNSETTLED (-2)

typedef struct LedgerEntry
{
	int64_t position;
	int64_t ordinal;
	int64_t identity; /* what a refusal is remembered by */
	int64_t offset;
	int32_t partition;
	bool starts_span;
} LedgerEntry;

typedef struct Ledger
{
	LedgerEntry *entries; /* a ring */
	int64_t added;
	int64_t written;
	bool at_span_start;
	PlacementWriter writer;
} Ledger;

static inline bool
ledger_is_full(const Ledger *ledger)
{
	return ledger->added - ledger->written == LEDGER_SIZE;
}

static inline uint32_t
ledger_next_tag(const Ledger *ledger)
{
	return (uint32_t) (ledger->added % LEDGER_SIZE);
}

static inline void
ledger_add(Ledger *ledger, MessageAddress address, int64_t identity, int32_t partition)
{
	ledger->entries[ledger_next_tag(ledger)] = (LedgerEntry){
		address.position, address.ordinal, identity, -1, partition, ledger->at_span_start};
	ledger->added++;
	ledger->at_span_start = false;
}

extern void ledger_reset(Ledger *ledger);
extern void ledger_settle(Ledger *ledger, int32_t partition, int64_t base_offset,
						  const uint32_t *tags, int32_t count);

/* Stores the full pages that the settled entries make.  True if no entry is left. */
extern bool ledger_write_settled(Ledger *ledger, Store *store, int64_t round);

/* Also stores the last, partial page. */
extern void ledger_finish(Ledger *ledger, Store *store, int64_t round);

#endif
