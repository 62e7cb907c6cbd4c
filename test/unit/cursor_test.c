/* Cursors, checked against plain sets of messages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "format/cursor.h"

#define POSITIONS 24
#define ORDINALS 3

static unsigned short seed[3] = {1, 2, 3};

static int64_t
below(int64_t limit)
{
	return nrand48(seed) % limit;
}

static bool
covers(const Cursor *cursor, int64_t position, int64_t ordinal)
{
	return cursor_covers(cursor, (MessageAddress){position, ordinal});
}

/* As a round would: fills some gaps, and moves on past new ones. */
static void
advance(const Cursor *from, Cursor *to)
{
	cursor_copy(to, from);
	if (from->partial.position != 0)
	{
		cursor_remove_gap(to, from->partial.position);
		return;
	}
	for (int i = 0; i < from->gap_count; i++)
		if (below(2))
			cursor_remove_gap(to, from->gaps[i]);
	for (int64_t n = below(6); n > 0 && to->high_water < POSITIONS; n--)
	{
		to->high_water++;
		if (below(3) == 0)
			assert_true(cursor_add_gap(to, to->high_water, CURSOR_TEXT_SIZE));
	}
}

/* Lists the messages of the spans between two cursors, and checks that they are the difference. */
static int
list_difference(const Cursor *from, const Cursor *to, MessageAddress *messages)
{
	Span span = {.last_position = 0};
	int count = 0;
	int matched = 0;

	while (cursor_next_span(from, to, span.last_position, &span))
		for (int64_t p = span.start.position; p <= span.last_position; p++)
			for (int64_t o = p == span.start.position ? span.start.ordinal : 0;
				 o < ORDINALS && o < span.end_ordinal; o++)
				messages[count++] = (MessageAddress){p, o};

	for (int64_t p = 1; p <= POSITIONS; p++)
		for (int64_t o = 0; o < ORDINALS; o++)
			if (covers(to, p, o) && !covers(from, p, o))
			{
				assert_true(matched < count);
				assert_int_equal(messages[matched].position, p);
				assert_int_equal(messages[matched++].ordinal, o);
			}
			else
				assert_false(covers(from, p, o) && !covers(to, p, o));
	assert_int_equal(matched, count);
	return count;
}

static void
check_text_form(const Cursor *cursor)
{
	char text[CURSOR_TEXT_SIZE];
	char again[CURSOR_TEXT_SIZE];
	Cursor decoded;

	cursor_encode(cursor, text);
	assert_true(cursor_decode(bytes_of_string(text), &decoded));
	assert_int_equal(decoded.high_water, cursor->high_water);
	assert_int_equal(decoded.gap_count, cursor->gap_count);
	assert_memory_equal(decoded.gaps, cursor->gaps, cursor->gap_count * sizeof(int64_t));
	cursor_encode(&decoded, again);
	assert_string_equal(again, text);
	assert_false(cursor_decode((Bytes){text, (int32_t) strlen(text) - 1}, &decoded));
}

static void
a_cut_keeps_exactly_the_messages_before_it(void **state)
{
	for (int run = 0; run < 2000; run++)
	{
		MessageAddress messages[POSITIONS * ORDINALS] = {{0}};
		Cursor from = cursor_of_nothing;
		Cursor to;

		for (int round = 0; round < 10; round++)
		{
			advance(&from, &to);

			int count = list_difference(&from, &to, messages);

			if (count > 0 && below(2))
			{
				int kept = (int) below(count);

				cursor_cut(&from, &to, messages[kept]);
				assert_int_equal(list_difference(&from, &to, messages), kept);
			}
			list_difference(&cursor_of_nothing, &to, messages);
			check_text_form(&to);
			cursor_copy(&from, &to);
		}
	}
}

static void
gaps_are_refused_before_the_text_overflows(void **state)
{
	for (int shift = 0; shift <= 50; shift += 5)
	{
		Cursor full = {.incarnation = UINT64_MAX,
					   .first_position = MAX_POSITION,
					   .round = MAX_POSITION,
					   .holds = MAX_POSITION,
					   .releases = MAX_POSITION,
					   .hold_round = MAX_POSITION,
					   .high_water = MAX_POSITION};
		int64_t position = 0;

		while (cursor_add_gap(&full, position += (int64_t) 1 << shift, CURSOR_TEXT_SIZE))
			continue;
		assert_true(full.gap_count >= (shift <= 10 ? CURSOR_MAX_GAPS - 1 : 350));
		check_text_form(&full);
		cursor_cut(&cursor_of_nothing, &full,
				   (MessageAddress){MAX_POSITION, MAX_POSITION, INT32_MAX});
		check_text_form(&full);
	}
}

/* Cursors that are already in Kafka must stay readable. */
static void
both_formats_are_stable(void **state)
{
	Cursor cursor = {7, 100, 9, 2, 1, 8, 200, {197, 3, 1}, 6, 2, {159, 197}};
	char encoded[CURSOR_TEXT_SIZE];

	cursor_encode(&cursor, encoded);
	assert_string_equal(encoded, "kproducer/2:HkDJCBIoGlGDBCEmBD");
	assert_true(cursor_decode(bytes_of_string("kproducer/1:HkDJCBIoGlGDBCEmB"), &cursor));
	cursor_encode(&cursor, encoded);
	assert_string_equal(encoded, "kproducer/2:HkDJCBIoGlGDBCEmBA");
	assert_false(cursor_decode(bytes_of_string("kproducer/3:HkDJCBIoGlGDBCEmBA"), &cursor));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cut_keeps_exactly_the_messages_before_it),
		cmocka_unit_test(gaps_are_refused_before_the_text_overflows),
		cmocka_unit_test(both_formats_are_stable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
