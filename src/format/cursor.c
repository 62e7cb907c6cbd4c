/* Set operations on cursors, and their text form. */
#include "format/cursor.h"

#include "base/host.h"

/*
 * The text is the prefix and then numbers, five bits to a digit, low bits first.  The second half
 * of the alphabet marks a digit that is not its number's last.  Gaps are stored as distances down
 * from the high-water mark.  The last number is the distance back to the stable round, which
 * version 1 lacks.
 */
#define TEXT_PREFIX "kproducer/2:"
#define TEXT_PREFIX_1 "kproducer/1:"
static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

#define MAX_NUMBER_LEN 13
/* The fixed fields, the distance to the highest gap, and the gap that a cut adds fit in this. */
#define RESERVED_TEXT_LEN (sizeof(TEXT_PREFIX) + (size_t) 13 * MAX_NUMBER_LEN)

const Cursor cursor_of_nothing = {.high_water = 0};
const Cursor cursor_of_everything = {.high_water = MAX_POSITION};

void
cursor_copy(Cursor *to, const Cursor *from)
{
	host_assert(from->gap_count >= 0 && from->gap_count <= CURSOR_MAX_GAPS);
	memmove(to, from, offsetof(Cursor, gaps) + (size_t) from->gap_count * sizeof(int64_t));
}

/* The index of the first gap at or above the position. */
static int
find_gap(const Cursor *cursor, int64_t position)
{
	int low = 0;
	int high = cursor->gap_count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (cursor->gaps[middle] < position)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first position at or above this one that is not wholly covered. */
static int64_t
first_uncovered(const Cursor *cursor, int64_t position)
{
	int i = find_gap(cursor, position);

	if (i < cursor->gap_count)
		return cursor->gaps[i];
	return position > cursor->high_water ? position : cursor->high_water + 1;
}

bool
cursor_covers_position(const Cursor *cursor, int64_t position)
{
	return first_uncovered(cursor, position) != position;
}

bool
cursor_covers(const Cursor *cursor, MessageAddress address)
{
	if (address.position == cursor->partial.position)
		return address.ordinal < cursor->partial.ordinal;
	return cursor_covers_position(cursor, address.position);
}

static char *
put_number(char *out, uint64_t number)
{
	for (; number >= 32; number >>= 5)
		*out++ = digits[32 + (number & 31)];
	*out++ = digits[number];
	return out;
}

static bool
gaps_fit_in_text(const Cursor *cursor, int text_size)
{
	size_t len = RESERVED_TEXT_LEN;
	char scratch[MAX_NUMBER_LEN];

	for (int i = 1; i < cursor->gap_count; i++)
		len += put_number(scratch, cursor->gaps[i] - cursor->gaps[i - 1]) - scratch;
	return len <= (size_t) text_size;
}

static void
insert_gap(Cursor *cursor, int64_t position)
{
	int i = find_gap(cursor, position);

	if (i < cursor->gap_count && cursor->gaps[i] == position)
		return;
	host_assert(position > 0 && cursor->gap_count < CURSOR_MAX_GAPS);
	memmove(&cursor->gaps[i + 1], &cursor->gaps[i], (cursor->gap_count - i) * sizeof(int64_t));
	cursor->gaps[i] = position;
	cursor->gap_count++;
}

bool
cursor_add_gap(Cursor *cursor, int64_t position, int text_size)
{
	host_assert(position <= cursor->high_water && text_size <= CURSOR_TEXT_SIZE);
	if (cursor->gap_count >= CURSOR_MAX_GAPS - 1)
		return false;
	insert_gap(cursor, position);
	if (gaps_fit_in_text(cursor, text_size))
		return true;
	cursor_remove_gap(cursor, position);
	return false;
}

void
cursor_remove_gap(Cursor *cursor, int64_t position)
{
	int i = find_gap(cursor, position);

	if (i == cursor->gap_count || cursor->gaps[i] != position)
		return;
	cursor->gap_count--;
	memmove(&cursor->gaps[i], &cursor->gaps[i + 1], (cursor->gap_count - i) * sizeof(int64_t));
	if (cursor->partial.position == position)
		cursor->partial = (MessageAddress){0};
}

void
cursor_reopen(Cursor *cursor, int64_t position)
{
	host_assert(cursor->partial.position == 0);
	if (position > cursor->high_water)
		return;
	insert_gap(cursor, position);
	cursor->partial = (MessageAddress){.position = position};
}

void
cursor_clip(Cursor *cursor, int64_t last_position)
{
	if (cursor->high_water <= last_position)
		return;
	cursor->high_water = last_position;
	cursor->gap_count = find_gap(cursor, last_position + 1);
	if (cursor->partial.position > last_position)
		cursor->partial = (MessageAddress){0};
}

bool
cursor_next_span(const Cursor *from, const Cursor *to, int64_t after, Span *span)
{
	for (int64_t position = first_uncovered(from, after + 1); position <= to->high_water;
		 position = first_uncovered(from, position + 1))
	{
		span->start = position == from->partial.position ? from->partial
														 : (MessageAddress){.position = position};
		span->last_position = position;
		span->end_ordinal = position == to->partial.position ? to->partial.ordinal : INT64_MAX;

		if (cursor_covers_position(to, position))
		{
			if (position > from->high_water)
				span->last_position = first_uncovered(to, position) - 1;
			return true;
		}
		if (position == to->partial.position && span->start.ordinal < span->end_ordinal)
			return true;
	}
	return false;
}

void
cursor_cut(const Cursor *from, Cursor *to, MessageAddress next)
{
	host_assert(!cursor_covers(from, next));
	cursor_clip(to, next.position - 1);
	if (next.position <= from->high_water)
	{
		for (int i = find_gap(from, next.position); i < from->gap_count; i++)
			insert_gap(to, from->gaps[i]);
		to->high_water = from->high_water;
	}
	else if (next.ordinal > 0)
	{
		insert_gap(to, next.position);
		to->high_water = next.position;
	}
	if (next.ordinal > 0 || next.position == from->partial.position)
		to->partial = next;
	else if (next.position < from->partial.position)
		to->partial = from->partial;
}

void
cursor_encode(const Cursor *cursor, char text[CURSOR_TEXT_SIZE])
{
	const uint64_t fields[] = {
		cursor->incarnation,   cursor->first_position,	 cursor->round,
		cursor->holds,		   cursor->releases,		 cursor->hold_round,
		cursor->high_water,	   cursor->partial.position, cursor->partial.ordinal,
		cursor->partial.chunk, cursor->gap_count};
	char *out = text + strlen(TEXT_PREFIX);
	int64_t above = cursor->high_water + 1;

	host_assert(cursor->hold_round <= cursor->round && cursor->stable_round <= cursor->round);
	host_assert(cursor->partial.position == 0 ||
				!cursor_covers_position(cursor, cursor->partial.position));
	memcpy(text, TEXT_PREFIX, sizeof(TEXT_PREFIX));
	for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++)
		out = put_number(out, fields[i]);
	for (int i = cursor->gap_count - 1; i >= 0; i--)
	{
		host_assert(cursor->gaps[i] > 0 && cursor->gaps[i] < above);
		out = put_number(out, above - cursor->gaps[i]);
		above = cursor->gaps[i];
	}
	out = put_number(out, cursor->round - cursor->stable_round);
	host_assert(out - text < CURSOR_TEXT_SIZE);
	*out = '\0';
}

/* A number that is missing, malformed or above max sets *text to null, so later calls fail too. */
static uint64_t
take_number(Bytes *text, uint64_t max)
{
	uint64_t number = 0;

	for (int shift = 0; shift < 64 && text->len > 0; shift += 5)
	{
		const char *digit = *text->data == '\0' ? NULL : strchr(digits, *text->data);

		if (digit == NULL)
			break;
		text->data++;
		text->len--;
		number |= (uint64_t) ((digit - digits) & 31) << shift;
		if (digit - digits >= 32)
			continue;
		if (number > max)
			break;
		return number;
	}
	*text = NULL_BYTES;
	return 0;
}

static int64_t
take_count(Bytes *text, int64_t max)
{
	return (int64_t) take_number(text, max);
}

bool
cursor_decode(Bytes text, Cursor *cursor)
{
	const int32_t prefix_len = (int32_t) strlen(TEXT_PREFIX);

	if (text.len < prefix_len || text.len >= CURSOR_TEXT_SIZE)
		return false;

	bool is_version_1 = memcmp(text.data, TEXT_PREFIX_1, prefix_len) == 0;

	if (!is_version_1 && memcmp(text.data, TEXT_PREFIX, prefix_len) != 0)
		return false;
	text = (Bytes){text.data + prefix_len, text.len - prefix_len};

	cursor->incarnation = take_number(&text, UINT64_MAX);
	cursor->first_position = take_count(&text, MAX_POSITION);
	cursor->round = take_count(&text, MAX_POSITION);
	cursor->holds = take_count(&text, MAX_POSITION);
	cursor->releases = take_count(&text, MAX_POSITION);
	cursor->hold_round = take_count(&text, cursor->round);
	cursor->high_water = take_count(&text, MAX_POSITION);
	cursor->partial.position = take_count(&text, cursor->high_water);
	cursor->partial.ordinal = take_count(&text, MAX_POSITION);
	cursor->partial.chunk = (int32_t) take_count(&text, INT32_MAX);
	cursor->gap_count = (int) take_count(&text, CURSOR_MAX_GAPS);

	int64_t above = cursor->high_water + 1;

	for (int i = cursor->gap_count - 1; i >= 0; i--)
	{
		int64_t distance = take_count(&text, above - 1);

		if (distance == 0)
			return false;
		above -= distance;
		cursor->gaps[i] = above;
	}
	cursor->stable_round = cursor->round - (is_version_1 ? 0 : take_count(&text, cursor->round));
	if (text.len != 0)
		return false;
	if (cursor->partial.position != 0)
		return !cursor_covers_position(cursor, cursor->partial.position);

	/* A later cursor_cut() must find room for its gap. */
	return cursor->gap_count < CURSOR_MAX_GAPS && gaps_fit_in_text(cursor, CURSOR_TEXT_SIZE);
}
