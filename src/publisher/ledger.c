/* Turns acknowledgements, which come by partition, into placement pages in message order. */
#include "publisher/ledger.h"

void
ledger_reset(Ledger *ledger)
{
	ledger->added = ledger->written = 0;
	ledger->writer.len = 0;
}

void
ledger_settle(Ledger *ledger, int32_t partition, int64_t base_offset, const uint32_t *tags,
			  int32_t count)
{
	bool is_known = base_offset >= 0 && base_offset <= INT64_MAX - count;

	for (int32_t i = 0; i < count; i++)
	{
		ledger->entries[tags[i]].partition = partition;
		ledger->entries[tags[i]].offset = is_known ? base_offset + i : -1;
	}
}

static void
write_page(PlacementWriter *writer, Store *store, int64_t round)
{
	if (writer->len > 0)
		store_write_placements(store, round, writer->first, (Bytes){writer->page, writer->len});
	writer->len = 0;
}

bool
ledger_write_settled(Ledger *ledger, Store *store, int64_t round)
{
	for (; ledger->written < ledger->added; ledger->written++)
	{
		const LedgerEntry *entry = &ledger->entries[ledger->written % LEDGER_SIZE];
		Placement placement = {entry->position, entry->ordinal, entry->offset, entry->partition};

		if (entry->partition == LEDGER_UNSETTLED)
			return false;
		if (entry->starts_span || !placement_add(&ledger->writer, &placement))
		{
			write_page(&ledger->writer, store, round);
			placement_add(&ledger->writer, &placement);
		}
	}
	return true;
}

void
ledger_finish(Ledger *ledger, Store *store, int64_t round)
{
	ledger_write_settled(ledger, store, round);
	write_page(&ledger->writer, store, round);
}
