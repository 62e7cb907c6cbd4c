/* Rows, arrays and JSON documents in Avro's binary encoding. */
#include "postgres.h"

#include "miscadmin.h"

#include "serialize/buffer.h"
#include "serialize/avro/value.h"
#include "serialize/json_text.h"
#include "serialize/utf8.h"

/* Marks a field that a JSON object lacks.  No parsed value has this type. */
#define ABSENT jbvDatetime

/*
 * Nested unions of similar records can make the search for a fitting branch exponential.  So a
 * message may have only this many objects, rows and arrays that were tried on a branch in vain.
 */
#define MAX_FAILED_BRANCHES 100000

static int failed_branches;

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
		if (field->column < 0
				? !write_absent_field(out, field, failure)
				: !write_value(out, field->type, value_of_column(&row, field->column), failure))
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
				? !write_value(out, field->type, avro_value_of_json(&values[i]), failure)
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

static bool
fail_mismatch(const AvroType *avro, const AvroValue *value, Failure *failure)
{
	return fail(failure, ERRCODE_DATATYPE_MISMATCH, "%s does not fit Avro type %s",
				avro_value_shown(value), avro_type_name(avro));
}

/* Only rows and enums can have the name of a branch. */
static const char *
sql_type_name(const AvroValue *value)
{
	if (value->type == NULL || (value->type->kind != KIND_ROW && value->type->kind != KIND_OTHER))
		return NULL;
	return value->type->base != RECORDOID ? qualified_type_name(value->type->base) : NULL;
}

static void
rank_branches(const AvroType *avro, const AvroValue *value, const char *type_name, int8 *ranks)
{
	bool needs_match = avro->named_branches > 1;

	if (needs_match && type_name == NULL)
		type_name = sql_type_name(value);
	for (int i = 0; i < avro->count; i++)
	{
		AvroType *branch = avro->members[i].type;
		int fit = avro_fit(branch, value);

		if (needs_match && fit == AVRO_BEST_FIT && branch->name != NULL)
			fit += avro_branch_match(branch, value, type_name);
		ranks[i] = (int8) fit;
	}
}

/*
 * Takes the best-ranked branch that works.  If none does, the value may be in the tagged form of
 * Avro's JSON encoding.  Failing that too, the best branch's failure is reported.
 */
static bool
write_union(StringInfo out, const AvroType *avro, AvroValue value, const char *type_name,
			Failure *failure)
{
	int8 few_ranks[16];
	int8 *ranks = avro->count <= (int) lengthof(few_ranks) ? few_ranks : palloc(avro->count);
	int start = out->len;
	bool tried = false;
	Failure later;

	rank_branches(avro, &value, type_name, ranks);
	for (;;)
	{
		int best = -1;

		for (int i = 0; i < avro->count; i++)
			if (ranks[i] > (best < 0 ? 0 : ranks[best]))
				best = i;
		if (best < 0)
			break;
		buffer_put_zigzag(out, best);
		if (write_fitting(out, avro->members[best].type, value, tried ? &later : failure))
			return true;
		out->len = start;
		ranks[best] = 0;
		tried = true;
		if (avro->members[best].type->kind >= AVRO_RECORD &&
			++failed_branches > MAX_FAILED_BRANCHES)
			return fail(failure, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
						"more than %d branches of unions were tried in vain", MAX_FAILED_BRANCHES);
	}

	AvroValue inner;
	int tagged = avro_tagged_branch(avro, &value, &inner);

	if (tagged < 0)
		return !tried && fail_mismatch(avro, &value, failure);
	buffer_put_zigzag(out, tagged);
	return write_value(out, avro->members[tagged].type, inner, failure);
}

static bool
write_value(StringInfo out, AvroType *avro, AvroValue value, Failure *failure)
{
	if (value.type != NULL && !value.is_json &&
		(value.type->kind == KIND_JSON || value.type->kind == KIND_JSONB) &&
		!avro_open_document(avro, &value, failure))
		return false;
	if (avro->kind == AVRO_UNION)
		return write_union(out, avro, value, NULL, failure);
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

static bool
is_one_field_record(const AvroType *avro)
{
	return avro->kind == AVRO_RECORD && avro->count == 1;
}

static bool
write_message(StringInfo out, AvroType *avro, AvroValue value, const char *type_name, bool is_key,
			  Failure *failure)
{
	failed_branches = 0;
	if (avro->kind == AVRO_UNION && type_name != NULL)
		return write_union(out, avro, value, type_name, failure);

	/* A record is encoded as its fields and nothing more. */
	if (is_key && is_one_field_record(avro) && !can_take(avro, &value))
		return write_value(out, avro->members->type, value, failure) ||
			   fail_in_field(failure, avro->members->name);
	return write_value(out, avro, value, failure);
}

bool
avro_write(StringInfo out, AvroType *avro, const TypedValue *typed, bool is_key, Failure *failure)
{
	AvroValue value = {sql_type(typed->type), typed->datum};
	TypeKind kind = value.type->kind;

	/* A quoted literal or a driver's parameter arrives as text, whatever it holds. */
	bool is_document =
		kind == KIND_JSON || kind == KIND_JSONB || (kind == KIND_TEXT && !can_take(avro, &value));

	if (is_document && kind == KIND_TEXT && is_key && is_one_field_record(avro))
		is_document =
			typed->key_column == NULL && starts_json_object(bytes_of_varlena(value.datum));
	if (is_document && !avro_open_document(avro, &value, failure))
		return false;
	return write_message(out, avro, value, NULL, is_key, failure);
}

bool
avro_write_json(StringInfo out, AvroType *avro, const JsonbValue *json, const char *type_name,
				bool is_key, Failure *failure)
{
	return write_message(out, avro, avro_value_of_json(json), type_name, is_key, failure);
}
