/* A cursor from Kafka may be anything.  One that is accepted must be safe to work with. */
#include <stdlib.h>

#include "format/cursor.h"

#define PREFIX "kproducer/2:"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
check_survives_encoding(const Cursor *cursor)
{
	char text[CURSOR_TEXT_SIZE];
	Cursor again;

	cursor_encode(cursor, text);
	if (!cursor_decode(bytes_of_string(text), &again) || again.gap_count != cursor->gap_count ||
		memcmp(again.gaps, cursor->gaps, cursor->gap_count * sizeof(int64_t)) != 0)
		abort();
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t prefix_len = strlen(PREFIX);
	char *text = malloc(prefix_len + size + 1);
	Span span = {.last_position = 0};
	Cursor cursor;

	memcpy(text, PREFIX, prefix_len + 1);
	memcpy(text + prefix_len, data, size);
	if (cursor_decode((Bytes){text, (int32_t) (prefix_len + size)}, &cursor))
	{
		check_survives_encoding(&cursor);
		while (cursor_next_span(&cursor, &cursor_of_everything, span.last_position, &span))
			if (cursor_covers(&cursor, span.start))
				abort();
		if (cursor.partial.position == 0)
			cursor_reopen(&cursor, 1);
		check_survives_encoding(&cursor);
		cursor_clip(&cursor, cursor.high_water / 2);
		check_survives_encoding(&cursor);
	}
	free(text);
	return 0;
}
