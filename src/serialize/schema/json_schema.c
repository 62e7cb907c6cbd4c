/* JSON, described by a JSON Schema. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/date.h"
#include "utils/numeric.h"

#include "serialize/buffer.h"
#include "serialize/json_text.h"
#include "serialize/schema/instants.h"
#include "serialize/schema/json_schema.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

static void derive_keywords(Derivation *derivation, StringInfo out, const SqlType *type,
							int32 typmod, bool nullable);

/*
 * Other properties are forbidden, because a registry counts a new property as a breaking change if
 * the old schema allowed any.  No property is required, so that a new schema reads old messages.
 */
static void
derive_object(Derivation *derivation, StringInfo out, const SqlType *type, int32 typmod)
{
	bool is_new;
	const DerivedRow *row = derive_row(derivation, type->base, typmod, &is_new);
	const RowShape *shape = row_shape_of_type(row->type, row->typmod);

	appendStringInfo(out, ",\"title\":\"%s\",\"additionalProperties\":false,\"properties\":{",
					 row->name);
	for (int i = 0; i < shape->count; i++)
	{
		const RowColumn *column = &shape->columns[i];
		int first = i;
		int namesakes = 0;

		/* A query's columns may share a name.  The property is listed once, and takes anything. */
		for (int other = 0; row->type == RECORDOID && other < shape->count; other++)
			if (other != i && !derivation->schema->by_old_rules &&
				strcmp(shape->columns[other].name, column->name) == 0)
			{
				first = Min(first, other);
				namesakes++;
			}
		if (first < i)
			continue;
		appendStringInfo(out, "%s%s{", i > 0 ? "," : "", column->json_label.data);
		if (namesakes == 0)
			derive_keywords(derivation, out, column->type, column->typmod, true);
		appendStringInfoChar(out, '}');
	}
	appendStringInfoChar(out, '}');
}

static const char *
json_types(const SqlType *type, bool by_old_rules)
{
	switch (type->kind)
	{
		case KIND_BOOL:
			return "\"boolean\"";
		case KIND_INT2:
		case KIND_INT4:
		case KIND_INT8:
			return "\"integer\"";
		case KIND_MONEY:
			return "\"number\"";
		case KIND_FLOAT4:
		case KIND_FLOAT8:
		case KIND_NUMERIC:
			return by_old_rules ? "\"number\",\"string\"" : "\"number\"";
		case KIND_ARRAY:
			return "\"array\"";
		case KIND_ROW:
			return "\"object\"";
		case KIND_JSON:
		case KIND_JSONB:
			return NULL;
		default:
			return type->json_cast != NULL ? NULL : "\"string\"";
	}
}

static void
derive_keywords(Derivation *derivation, StringInfo out, const SqlType *type, int32 typmod,
				bool nullable)
{
	const char *types = json_types(type, derivation->schema->by_old_rules);

	check_stack_depth();
	if (types == NULL)
		return;
	if (nullable || strchr(types, ',') != NULL)
		appendStringInfo(out, "\"type\":[%s%s]", nullable ? "\"null\"," : "", types);
	else
		appendStringInfo(out, "\"type\":%s", types);

	if (type->kind == KIND_UUID)
		appendStringInfoString(out, ",\"format\":\"uuid\"");
	else if (type->kind == KIND_DATE)
		appendStringInfoString(out, ",\"format\":\"date\"");
	else if (type->kind == KIND_TIMESTAMPTZ)
		appendStringInfoString(out, ",\"format\":\"date-time\"");
	else if (has_known_columns(type, typmod))
		derive_object(derivation, out, type, typmod);
	else if (type->kind == KIND_ARRAY)
	{
		/* An array's type does not say how many dimensions it has. */
		appendStringInfoString(out, ",\"items\":{\"anyOf\":[{");
		derive_keywords(derivation, out, type->element, typmod, true);
		appendStringInfoString(out, "},{\"type\":\"array\"}]}");
	}
}

void
json_schema_derive(Derivation *derivation)
{
	StringInfoData keywords;

	initStringInfo(&keywords);
	derive_keywords(derivation, &keywords, derivation->type, derivation->typmod, false);
	derivation->schema->definition =
		psprintf("{\"$schema\":\"http://json-schema.org/draft-07/schema#\"%s%s}",
				 keywords.len > 0 ? "," : "", keywords.data);
	if (derivation->type->kind == KIND_ROW)
		derivation->schema->record_name = ((DerivedRow *) linitial(derivation->rows))->name;
}

static bool check_value(const SqlType *type, Datum value, Failure *failure);

static bool
check_row(const RowValues *row, Failure *failure)
{
	check_stack_depth();
	for (int i = 0; i < row->shape->count; i++)
	{
		const RowColumn *column = &row->shape->columns[i];

		if (!row->nulls[column->index] &&
			!check_value(column->type, row->values[column->index], failure))
			return fail_in_field(failure, column->name);
	}
	return true;
}

static bool
check_elements(const SqlType *type, Datum value, Failure *failure)
{
	Elements elements = elements_of_datum(type, value);

	for (int i = 0; i < elements.count; i++)
		if (!elements.nulls[i] && !check_value(type->element, elements.values[i], failure))
			return false;
	return true;
}

static bool
check_value(const SqlType *type, Datum value, Failure *failure)
{
	bool is_finite;
	int64 count;
	RowValues row;

	switch (type->kind)
	{
		case KIND_FLOAT4:
			is_finite = isfinite(DatumGetFloat4(value));
			break;
		case KIND_FLOAT8:
			is_finite = isfinite(DatumGetFloat8(value));
			break;
		case KIND_NUMERIC:
			value = NumericGetDatum(DatumGetNumeric(value));
			is_finite =
				!numeric_is_nan(DatumGetNumeric(value)) && !numeric_is_inf(DatumGetNumeric(value));
			break;
		case KIND_DATE:
			return (as_days_since_1970(type, value, &count, failure) &&
					is_four_digit_year(count)) ||
				   fail_time_range(type, value, failure);
		case KIND_TIMESTAMPTZ:
			return (as_micros_since_1970(type, value, &count, failure) &&
					is_four_digit_year(floor_divide(count, USECS_PER_DAY))) ||
				   fail_time_range(type, value, failure);
		case KIND_ARRAY:
			return check_elements(type, value, failure);
		case KIND_ROW:
			row = row_of_datum(value);
			return check_row(&row, failure);
		default:
			return true;
	}
	return is_finite || fail(failure, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
							 "JSON has no number \"%s\"", shown_value(type, value));
}

bool
json_schema_write_derived(StringInfo out, const SqlType *type, Datum value, Failure *failure)
{
	int start = out->len;

	if (type->kind == KIND_ROW)
	{
		RowValues row = row_of_datum(value);

		if (!check_row(&row, failure))
			return false;
		write_json_row(out, row.shape, row.values, row.nulls);
	}
	else if (check_value(type, value, failure))
		write_json(out, type, value);
	else
		return false;
	return try_to_utf8_since(out, start) || fail_to_convert(failure);
}

static char *
only_key(const JsonbValue *object)
{
	if (!json_is_object(object) || JsonContainerSize(object->val.binary.data) != 1)
		return NULL;

	JsonbIterator *iterator = JsonbIteratorInit(object->val.binary.data);
	JsonbValue key;

	while (JsonbIteratorNext(&iterator, &key, true) != WJB_KEY)
		;
	return pnstrdup(key.val.string.val, key.val.string.len);
}

bool
json_schema_read(const char *definition, JsonSchema *schema, Failure *failure)
{
	JsonbValue root;

	if (!parse_json_with_zeros(bytes_of_string(definition), &root, failure) ||
		!json_is_object(&root))
		return fail(failure, ERRCODE_INVALID_PARAMETER_VALUE,
					"the JSON schema is not a valid JSON object");

	const char *type = json_string_member(&root, "type");

	*schema = (JsonSchema){json_string_member(&root, "title"),
						   type == NULL || strcmp(type, "string") != 0};
	if (type != NULL && strcmp(type, "object") == 0)
		schema->only_property = only_key(json_member(&root, "properties"));
	return true;
}

static bool
is_object(const SqlType *type, const TypedValue *value)
{
	if (type->kind == KIND_JSONB)
		return JB_ROOT_IS_OBJECT(DatumGetJsonbP(value->datum));
	if (type->kind == KIND_JSON || (type->kind == KIND_TEXT && value->key_column == NULL))
		return starts_json_object(bytes_of_varlena(value->datum));
	return type->kind == KIND_ROW || type->json_cast != NULL;
}

bool
json_schema_write(StringInfo out, const JsonSchema *schema, const TypedValue *value, bool is_key,
				  Failure *failure)
{
	const SqlType *type = sql_type(value->type);
	int start = out->len;
	JsonbValue ignored;

	if (is_key && schema->only_property != NULL && !is_object(type, value))
	{
		buffer_put_char(out, '{');
		write_json_string(out, bytes_of_string(schema->only_property));
		buffer_put_char(out, ':');
		write_json(out, type, value->datum);
		buffer_put_char(out, '}');
	}
	else if (!schema->takes_json_text || type->kind != KIND_TEXT)
		write_json(out, type, value->datum);
	else if (parse_json_with_zeros(bytes_of_varlena(value->datum), &ignored, failure))
		write_text(out, type, value->datum);
	else
		return false;
	return try_to_utf8_since(out, start) || fail_to_convert(failure);
}
