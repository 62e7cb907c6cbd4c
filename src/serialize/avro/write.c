/* Records, arrays and maps in Avro's binary encoding. */
#include "postgres.h"

#include "miscadmin.h"

#include "serialize/buffer.h"
#include "serialize/avro/value.h"
#include "serialize/utf8.h"

/* Marks a field that a JSON object lacks.  No parsed value has this type. */
#define ABSENT jbvDatetime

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
	if (avro_write_value(out, field->type, avro_value_of_default(field), failure))
		return true;
	return field->default_value == NULL &&
		   fail(failure, ERRCODE_NOT_NULL_VIOLATION, "it is missing, and has no default");
}

static bool
write_row_record(StringInfo out, AvroType *record, Datum datum, Failure *failure)
{
	RowValues row = row_of_datum(datum);

	/* Checked for each field, since writing a recursive one may map the record to another row type.
	 */
	for (int i = 0;; i++)
	{
		const RowColumn *unknown =
			record->mapped_shape != row.shape->serial ? avro_map_columns(record, row.shape) : NULL;

		if (unknown != NULL)
			return fail_unknown_field(record, bytes_of_string(unknown->name), failure);
		if (i == record->count)
			return true;

		const AvroMember *field = &record->members[i];

		host_assert(field->column < row.shape->count);
		if (field->column < 0 ? !write_absent_field(out, field, failure)
							  : !avro_write_value(out, field->type,
												  value_of_column(&row, field->column), failure))
			return fail_in_field(failure, field->name);
	}
}

/* Puts each value of the object at the index of its field.  The others keep their type. */
static bool
sort_into_fields(const AvroType *record, JsonbContainer *object, JsonbValue *values,
				 Failure *failure)
{
	JsonbIterator *iterator = JsonbIteratorInit(object);
	JsonbIteratorToken token;
	JsonbValue key;

	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
	{
		if (token != WJB_KEY)
			continue;

		Bytes name = {key.val.string.val, key.val.string.len};
		int field = avro_find_field(record, name);

		if (field < 0)
			return fail_unknown_field(record, name, failure);
		if (values[field].type != ABSENT)
		{
			fail(failure, ERRCODE_AMBIGUOUS_COLUMN, "two keys of the object name this field");
			return fail_in_field(failure, record->members[field].name);
		}
		JsonbIteratorNext(&iterator, &values[field], true);
	}
	return true;
}

static bool
write_json_record(StringInfo out, const AvroType *record, JsonbContainer *object, Failure *failure)
{
	JsonbValue *values = palloc(record->count * sizeof(JsonbValue));
	uint32 found = 0;

	for (int i = 0; i < record->count; i++)
	{
		const char *name = record->members[i].name;

		values[i].type = ABSENT;
		found += getKeyJsonValueFromContainer(object, name, (int) strlen(name), &values[i]) != NULL;
	}

	/* Some key is not spelled as a field is, so match them all the slow way. */
	if (found < JsonContainerSize(object))
	{
		for (int i = 0; i < record->count; i++)
			values[i].type = ABSENT;
		if (!sort_into_fields(record, object, values, failure))
			return false;
	}
	for (int i = 0; i < record->count; i++)
	{
		const AvroMember *field = &record->members[i];

		if (values[i].type != ABSENT
				? !avro_write_value(out, field->type, avro_value_of_json(&values[i]), failure)
				: !write_absent_field(out, field, failure))
			return fail_in_field(failure, field->name);
	}
	pfree(values);
	return true;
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
	return avro_write_value(out, map->item, value, failure) ||
		   fail_in_field(failure, shown_text(key));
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
		if (token == WJB_ELEM &&
			!avro_write_value(out, avro->item, avro_value_of_json(&json), failure))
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
		if (!avro_write_value(
				out, array->item,
				value_of_datum(value.type->element, elements.values[i], elements.nulls[i]),
				failure))
			return false;
	return end_blocks(out);
}

bool
avro_write_fitting(StringInfo out, AvroType *avro, AvroValue value, Failure *failure)
{
	host_assert((avro->kind == AVRO_NULL) == (value.type == NULL));
	if (value.type == NULL)
		return true;
	if (value.container != NULL && avro->kind == AVRO_STRING)
		value = avro_value_of_json_text(value.container);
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
