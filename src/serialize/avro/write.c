/* Rows, arrays and JSON documents in Avro's binary encoding. */
#include "postgres.h"

#include "miscadmin.h"

#include "serialize/buffer.h"
#include "serialize/avro/value.h"
#include "serialize/utf8.h"

static bool write_value(StringInfo out, AvroType *avro, AvroValue value, Failure *failure);

static inline AvroValue
value_of_datum(const SqlType *type, Datum datum, bool isnull)
{
	return (AvroValue){isnull ? NULL : type, datum};
}

static inline AvroValue
value_of_column(const RowValues *row, int number)
{
	const RowColumn *column = &row->shape->columns[number];

	return value_of_datum(column->type, row->values[column->index], row->nulls[column->index]);
}

static int
find_field(const AvroType *record, Bytes name)
{
	for (int i = 0; i < record->count; i++)
		if (bytes_equal(bytes_of_string(record->members[i].name), name))
			return i;
	return -1;
}

/* A column or key that the schema lacks is refused, since skipping it would lose data silently. */
static bool
fail_unknown_field(const AvroType *record, Bytes name, Failure *failure)
{
	fail(failure, ERRCODE_UNDEFINED_COLUMN, "%s has no such field", record->name);
	return fail_in_field(failure, shown_text(name));
}

static bool
write_absent_field(StringInfo out, const AvroMember *field, Failure *failure)
{
	if (write_value(out, field->type, avro_value_of_default(field), failure))
		return true;
	return field->default_value == NULL &&
		   fail(failure, ERRCODE_NOT_NULL_VIOLATION, "it is missing, and has no default");
}

static bool
map_columns(AvroType *record, const RowShape *shape, Failure *failure)
{
	char **names = field_names(shape);

	record->mapped_shape = 0;
	for (int i = 0; i < record->count; i++)
		record->members[i].column = -1;
	for (int column = 0; column < shape->count; column++)
	{
		int field = find_field(record, bytes_of_string(names[column]));

		if (field < 0)
			return fail_unknown_field(record, bytes_of_string(shape->columns[column].name),
									  failure);
		record->members[field].column = column;
	}
	record->mapped_shape = shape->serial;
	return true;
}

static bool
write_row_record(StringInfo out, AvroType *record, Datum datum, Failure *failure)
{
	RowValues row = row_of_datum(datum);

	/* Checked for each field, since writing a recursive one may map the record to another row type.
	 */
	for (int i = 0;; i++)
	{
		if (record->mapped_shape != row.shape->serial && !map_columns(record, row.shape, failure))
			return false;
		if (i == record->count)
			return true;

		const AvroMember *field = &record->members[i];

		host_assert(field->column < row.shape->count);
		if (field->column < 0
				? !write_absent_field(out, field, failure)
				: !write_value(out, field->type, value_of_column(&row, field->column), failure))
			return fail_in_field(failure, field->name);
	}
}

static bool
check_json_keys(const AvroType *record, JsonbContainer *object, Failure *failure)
{
	JsonbIterator *iterator = JsonbIteratorInit(object);
	JsonbIteratorToken token;
	JsonbValue key;

	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
	{
		if (token != WJB_KEY)
			continue;

		Bytes name = {key.val.string.val, key.val.string.len};

		if (find_field(record, name) < 0)
			return fail_unknown_field(record, name, failure);
	}
	return true;
}

static bool
write_json_record(StringInfo out, const AvroType *record, JsonbContainer *object, Failure *failure)
{
	uint32 found = 0;
	JsonbValue json;

	for (int i = 0; i < record->count; i++)
	{
		const AvroMember *field = &record->members[i];
		bool present =
			getKeyJsonValueFromContainer(object, field->name, (int) strlen(field->name), &json);

		found += present;
		if (present ? !write_value(out, field->type, avro_value_of_json(&json), failure)
					: !write_absent_field(out, field, failure))
			return fail_in_field(failure, field->name);
	}
	return found == JsonContainerSize(object) || check_json_keys(record, object, failure);
}

/* Avro writes an array or map as counted blocks, ending with an empty one.  One block is enough. */
static void
start_block(StringInfo out, int count)
{
	if (count > 0)
		buffer_put_zigzag(out, count);
}

static bool
end_blocks(StringInfo out)
{
	buffer_put_zigzag(out, 0);
	return true;
}

static bool
write_entry(StringInfo out, const AvroType *map, Bytes key, AvroValue value, Failure *failure)
{
	Bytes name = key;

	if (!try_to_utf8(&name))
		return fail_to_convert(failure);
	buffer_put_sized(out, name);
	return write_value(out, map->item, value, failure) || fail_in_field(failure, shown_text(key));
}

static bool
write_json_collection(StringInfo out, const AvroType *avro, JsonbContainer *container,
					  Failure *failure)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	JsonbIteratorToken token;
	JsonbValue json;
	Bytes key = NULL_BYTES;

	start_block(out, JsonContainerSize(container));
	while ((token = JsonbIteratorNext(&iterator, &json, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			key = (Bytes){json.val.string.val, json.val.string.len};
		if (token == WJB_VALUE && !write_entry(out, avro, key, avro_value_of_json(&json), failure))
			return false;
		if (token == WJB_ELEM && !write_value(out, avro->item, avro_value_of_json(&json), failure))
			return false;
	}
	return end_blocks(out);
}

static bool
write_row_map(StringInfo out, const AvroType *map, Datum datum, Failure *failure)
{
	RowValues row = row_of_datum(datum);

	start_block(out, row.shape->count);
	for (int i = 0; i < row.shape->count; i++)
		if (!write_entry(out, map, bytes_of_string(row.shape->columns[i].name),
						 value_of_column(&row, i), failure))
			return false;
	return end_blocks(out);
}

static bool
write_array(StringInfo out, const AvroType *array, AvroValue value, Failure *failure)
{
	Elements elements = elements_of_datum(value.type, value.datum);

	if (elements.ndim > 1)
		return fail_dimensions(failure, elements.ndim);
	start_block(out, elements.count);
	for (int i = 0; i < elements.count; i++)
		if (!write_value(out, array->item,
						 value_of_datum(value.type->element, elements.values[i], elements.nulls[i]),
						 failure))
			return false;
	return end_blocks(out);
}

static bool
write_fitting(StringInfo out, AvroType *avro, AvroValue value, Failure *failure)
{
	if (avro->kind == AVRO_NULL)
		return true;
	if (avro->kind != AVRO_RECORD && avro->kind != AVRO_ARRAY && avro->kind != AVRO_MAP)
		return avro_write_scalar(out, avro, value.type, value.datum, failure);

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (avro->kind == AVRO_RECORD)
		return value.container != NULL ? write_json_record(out, avro, value.container, failure)
									   : write_row_record(out, avro, value.datum, failure);
	if (value.container != NULL)
		return write_json_collection(out, avro, value.container, failure);
	return avro->kind == AVRO_MAP ? write_row_map(out, avro, value.datum, failure)
								  : write_array(out, avro, value, failure);
}

static bool
fail_mismatch(const AvroType *avro, const AvroValue *value, Failure *failure)
{
	return fail(failure, ERRCODE_DATATYPE_MISMATCH, "%s does not fit Avro type %s",
				avro_value_shown(value), avro_type_name(avro));
}

/* Takes the best-fitting branch that works.  If none does, the best one's failure is reported. */
static bool
write_union(StringInfo out, const AvroType *avro, AvroValue value, Failure *failure)
{
	int start = out->len;
	bool tried = false;
	Failure later;

	for (int fit = AVRO_BEST_FIT; fit > 0; fit--)
		for (int i = 0; i < avro->count; i++)
		{
			if (avro_fit(avro->members[i].type, &value) != fit)
				continue;
			buffer_put_zigzag(out, i);
			if (write_fitting(out, avro->members[i].type, value, tried ? &later : failure))
				return true;
			out->len = start;
			tried = true;
		}
	return !tried && fail_mismatch(avro, &value, failure);
}

static bool
write_value(StringInfo out, AvroType *avro, AvroValue value, Failure *failure)
{
	if (value.type != NULL && !value.is_json &&
		(value.type->kind == KIND_JSON || value.type->kind == KIND_JSONB) &&
		!avro_open_document(avro, &value, failure))
		return false;
	if (avro->kind == AVRO_UNION)
		return write_union(out, avro, value, failure);
	if (avro_fit(avro, &value) == 0)
		return fail_mismatch(avro, &value, failure);
	return write_fitting(out, avro, value, failure);
}

static bool
can_take(const AvroType *avro, const AvroValue *value)
{
	if (avro->kind != AVRO_UNION)
		return avro_fit(avro, value) > 0;
	for (int i = 0; i < avro->count; i++)
		if (can_take(avro->members[i].type, value))
			return true;
	return false;
}

bool
avro_write(StringInfo out, AvroType *avro, const SqlType *type, Datum datum, Failure *failure)
{
	AvroValue value = {type, datum};

	/* A quoted literal or a driver's parameter arrives as text, whatever it holds. */
	if (type->kind == KIND_TEXT && !can_take(avro, &value) &&
		!avro_open_document(avro, &value, failure))
		return false;
	return write_value(out, avro, value, failure);
}
