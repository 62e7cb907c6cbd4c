/* Encoding and checked decoding of placement pages. */
#include "format/placement.h"

#include "base/host.h"
#include "format/packing.h"

#define PLACEMENT_VERSION 1

static void
context_init(PlacementContext *context, MessageAddress first)
{
	*context = (PlacementContext){.last = {first.position, first.ordinal - 1}};
}

bool
placement_add(PlacementWriter *writer, const Placement *placement)
{
	PlacementContext *context = &writer->context;
	char *out = writer->page + writer->len;

	if (writer->len > PLACEMENT_PAGE_SIZE - 3 * VARINT_MAX_SIZE)
		return false;
	/* A page has no way to leave out a message, such as one that was discarded. */
	if (writer->len > 0 &&
		placement->ordinal !=
			(placement->position == context->last.position ? context->last.ordinal + 1 : 0))
		return false;
	if (writer->len == 0)
	{
		writer->first = (MessageAddress){placement->position, placement->ordinal};
		context_init(context, writer->first);
		out = uvarint_store(out, PLACEMENT_VERSION);
	}

	int64_t advance = placement->position - context->last.position;

	host_assert(advance >= 0 && placement->partition >= PLACEMENT_HELD);
	out = uvarint_store(out, ((uint64_t) placement->partition + 1) << 1 | (advance != 0));
	if (advance != 0)
		out = uvarint_store(out, advance);
	if (placement->partition != PLACEMENT_HELD)
	{
		uint64_t *guess = &context->next_offset[placement->partition % PLACEMENT_GUESSES];
		uint64_t miss = (uint64_t) placement->offset - *guess;

		out = uvarint_store(out, miss << 1 ^ -(miss >> 63));
		*guess = (uint64_t) placement->offset + 1;
	}
	context->last = *placement;
	writer->len = (int32_t) (out - writer->page);
	return true;
}

void
placement_reader_init(PlacementReader *reader, MessageAddress first, Bytes page)
{
	bool valid = unpack_number(&page) == PLACEMENT_VERSION && first.position >= 0 &&
				 first.position <= MAX_POSITION && first.ordinal >= 0 &&
				 first.ordinal <= MAX_POSITION;

	context_init(&reader->context, valid ? first : (MessageAddress){0});
	reader->rest = valid ? page : NULL_BYTES;
}

const Placement *
placement_next(PlacementReader *reader)
{
	Placement *placement = &reader->context.last;

	if (reader->rest.len <= 0)
		return NULL;

	int64_t code = unpack_at_most(&reader->rest, (int64_t) INT32_MAX * 2 + 3);

	placement->partition = (int32_t) ((code >> 1) - 1);
	placement->ordinal = code & 1 ? 0 : placement->ordinal + 1;
	if (code & 1)
		placement->position += unpack_at_most(&reader->rest, MAX_POSITION - placement->position);
	placement->offset = -1;
	if (placement->partition != PLACEMENT_HELD)
	{
		uint64_t *guess = &reader->context.next_offset[placement->partition % PLACEMENT_GUESSES];
		uint64_t miss = unpack_number(&reader->rest);

		*guess += miss >> 1 ^ -(miss & 1);
		placement->offset = (int64_t) (*guess)++;
	}
	return bytes_is_null(reader->rest) ? NULL : placement;
}
