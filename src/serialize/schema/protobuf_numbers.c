/*
 * Gives each column a Protobuf field number that it keeps for good.
 *
 * Neither its attnum nor its name is enough to recognize a column: a dump and restore closes the
 * gaps that dropped columns leave, and a column can be renamed.  So a column is matched with the
 * stored schemas by attnum while its row type is still the same object, and by name otherwise.
 */
#include "postgres.h"

#include "nodes/bitmapset.h"

#include "base/host.h"
#include "serialize/schema/protobuf.h"

/* Protobuf keeps these for itself. */
#define FIRST_RESERVED_NUMBER 19000
#define LAST_RESERVED_NUMBER 19999

static bool
is_same_origin(const FieldNumber *a, const FieldNumber *b)
{
	return a->origin[0] != '\0' && strcmp(a->origin, b->origin) == 0;
}

/* Copies numbers from the history to matching fields.  Adds each number that it meets to `taken`.
 */
static Bitmapset *
inherit_numbers(FieldNumber *fields, int count, List *history, bool by_position, Bitmapset *taken)
{
	ListCell *cell;

	foreach (cell, history)
	{
		const FieldNumber *old = lfirst(cell);

		if (is_same_origin(old, fields) != by_position || bms_is_member(old->number, taken))
			continue;
		for (FieldNumber *field = fields; field < fields + count; field++)
			if (field->number == 0 &&
				(by_position ? field->column == old->column : strcmp(field->name, old->name) == 0))
			{
				field->number = old->number;
				break;
			}

		/* Only a number's newest use counts, and a dropped column's is not given out again. */
		taken = bms_add_member(taken, old->number);
	}
	return taken;
}

List *
protobuf_number_fields(FieldNumber *fields, int count, List *history)
{
	List *own_history = NIL;
	List *gone = NIL;
	ListCell *cell;
	int highest = 0;

	if (count == 0)
		return NIL;
	foreach (cell, history)
	{
		FieldNumber *old = lfirst(cell);

		if (strcmp(old->message, fields->message) == 0)
		{
			own_history = lappend(own_history, old);
			highest = Max(highest, old->number);
		}
	}

	Bitmapset *unused = inherit_numbers(fields, count, own_history, true, NULL);

	unused = inherit_numbers(fields, count, own_history, false, unused);
	for (int i = 0; i < count; i++)
	{
		if (fields[i].number == 0)
		{
			highest = highest + 1 == FIRST_RESERVED_NUMBER ? LAST_RESERVED_NUMBER + 1 : highest + 1;
			fields[i].number = highest;
		}
		host_assert(fields[i].number > 0 && fields[i].number <= highest);
		unused = bms_del_member(unused, fields[i].number);
	}

	/* Nothing is reserved for an anonymous row, since the next one may have the column again. */
	if (fields->origin[0] != '\0')
		for (int number = -1; (number = bms_next_member(unused, number)) >= 0;)
			gone = lappend_int(gone, number);
	return gone;
}
