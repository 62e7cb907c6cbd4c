/* Which field a column or JSON key fills, and which branch of a union a value is meant for. */
#include "postgres.h"

#include "access/htup_details.h"

#include "serialize/avro/value.h"

static inline bool
is_separator(char c)
{
	char lower = (char) (c | ('a' - 'A'));

	return !IS_HIGHBIT_SET(c) && !(c >= '0' && c <= '9') && !(lower >= 'a' && lower <= 'z');
}

/* SQL folds names to lower case and parts words with underscores, so order_id is like orderId. */
static bool
is_alike(Bytes name, const char *other)
{
	const char *next = name.data;
	const char *end = name.data + name.len;

	for (bool has_letters = false;; next++, other++, has_letters = true)
	{
		while (next < end && is_separator(*next))
			next++;
		while (*other != '\0' && is_separator(*other))
			other++;
		if (next == end || *other == '\0')
			return has_letters && next == end && *other == '\0';
		if (pg_ascii_tolower(*next) != pg_ascii_tolower(*other))
			return false;
	}
}

static int
find_exact_field(const AvroType *record, Bytes name)
{
	for (int i = 0; i < record->count; i++)
		if (bytes_equal(bytes_of_string(record->members[i].name), name))
			return i;
	return -1;
}

/* With two such fields, neither is taken. */
static int
find_alike_field(const AvroType *record, Bytes name)
{
	int found = -1;

	for (int i = 0; i < record->count; i++)
		if (is_alike(name, record->members[i].name))
		{
			if (found >= 0)
				return -1;
			found = i;
		}
	return found;
}

int
avro_find_field(const AvroType *record, Bytes name)
{
	int field = find_alike_field(record, name);

	if (field < 0)
		field = find_exact_field(record, name);
	return field >= 0 ? field : find_exact_field(record, bytes_of_string(legal_name(name)));
}

const RowColumn *
avro_map_columns(AvroType *record, const RowShape *shape)
{
	if (record->mapped_shape == shape->serial)
		return NULL;

	char **names = field_names(shape, false);

	record->mapped_shape = 0;
	for (int i = 0; i < record->count; i++)
		record->members[i].column = -1;

	/* The names that a derived schema would have go first. */
	for (int pass = 0; pass < 2; pass++)
		for (int column = 0; column < shape->count; column++)
		{
			if (names[column] == NULL)
				continue;

			int field = pass == 0
							? find_exact_field(record, bytes_of_string(names[column]))
							: avro_find_field(record, bytes_of_string(shape->columns[column].name));

			if (field >= 0 && record->members[field].column < 0)
			{
				record->members[field].column = column;
				names[column] = NULL;
			}
			else if (pass > 0)
				return &shape->columns[column];
		}
	record->mapped_shape = shape->serial;
	return NULL;
}

int
avro_tagged_branch(const AvroType *avro, const AvroValue *object, AvroValue *inner)
{
	JsonbContainer *container = object->container;
	JsonbValue json;

	if (container == NULL || !JsonContainerIsObject(container) || JsonContainerSize(container) != 1)
		return -1;

	/* Full names go first, since two branches may differ only in their namespace. */
	for (int pass = 0; pass < 2; pass++)
		for (int i = 0; i < avro->count; i++)
		{
			const char *name = avro_type_name(avro->members[i].type);
			const char *tag = pass == 0 ? name : unqualified_name(name);

			if (getKeyJsonValueFromContainer(container, tag, (int) strlen(tag), &json))
			{
				*inner = avro_value_of_json(&json);
				return i;
			}
		}
	return -1;
}

static bool
has_same_keys(const AvroType *record, JsonbContainer *object)
{
	if (JsonContainerSize(object) != (uint32) record->count)
		return false;

	JsonbIterator *iterator = JsonbIteratorInit(object);
	JsonbIteratorToken token;
	JsonbValue key;

	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
		if (token == WJB_KEY &&
			avro_find_field(record, (Bytes){key.val.string.val, key.val.string.len}) < 0)
			return false;
	return true;
}

static bool
has_same_fields(AvroType *record, const AvroValue *value)
{
	if (value->container != NULL)
		return has_same_keys(record, value->container);

	HeapTupleHeader row = DatumGetHeapTupleHeader(value->datum);
	const RowShape *shape =
		row_shape_of_type(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));

	return shape->count == record->count && avro_map_columns(record, shape) == NULL;
}

int
avro_branch_match(AvroType *branch, const AvroValue *value, const char *type_name)
{
	bool is_namesake = type_name != NULL && is_alike(bytes_of_string(unqualified_name(type_name)),
													 unqualified_name(branch->name));

	return 2 * is_namesake + (branch->kind == AVRO_RECORD && has_same_fields(branch, value));
}
