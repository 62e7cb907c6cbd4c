/* Turns acknowledgements, which come by partition, into placement pages in message order. */
#include "publisher/acks.h"

void
acks_reset(PendingAcks *acks)
{
	acks->added = acks->written = 0;
	acks->writer.len = 0;
}

void
acks_receive(PendingAcks *acks, int32_t partition, int64_t base_offset, const uint32_t *tags,
			 int32_t count)
{
	bool is_known = base_offset >= 0 && base_offset <= INT64_MAX - count;

	for (int32_t i = 0; i < count; i++)
	{
		host_assert(tags[i] < MAX_PENDING_ACKS && partition >= 0);
		acks->entries[tags[i]].partition = partition;
		acks->entries[tags[i]].offset = is_known ? base_offset + i : -1;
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
acks_write_pages(PendingAcks *acks, Store *store, int64_t round)
{
	for (; acks->written < acks->added; acks->written++)
	{
		const PendingAck *entry = &acks->entries[acks->written % MAX_PENDING_ACKS];
		Placement placement = {entry->position, entry->ordinal, entry->offset, entry->partition};

		if (entry->partition == NOT_ACKNOWLEDGED)
			return false;
		if (entry->starts_span || !placement_add(&acks->writer, &placement))
		{
			write_page(&acks->writer, store, round);
			placement_add(&acks->writer, &placement);
		}
	}
	return true;
}

void
acks_finish(PendingAcks *acks, Store *store, int64_t round)
{
	acks_write_pages(acks, store, round);
	write_page(&acks->writer, store, round);
}
