/* JSON, described by a JSON Schema. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/json.h"

#include "serialize/buffer.h"
#include "pg/parse_json.h"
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

		appendStringInfo(out, "%s%s{", i > 0 ? "," : "", column->json_label.data);
		derive_keywords(derivation, out, column->type, column->typmod, true);
		appendStringInfoChar(out, '}');
	}
	appendStringInfoChar(out, '}');
}

static const char *
json_types(const SqlType *type)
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
			return "\"number\",\"string\""; /* NaN and Infinity */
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
	const char *types = json_types(type);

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

bool
json_schema_read(Schema *schema, bool *takes_json_text, Failure *failure)
{
	JsonbValue root;

	if (!try_parse_json(bytes_of_string(schema->definition), &root) || !json_is_object(&root))
		return fail(failure, ERRCODE_INVALID_PARAMETER_VALUE,
					"the JSON schema is not a valid JSON object");

	const char *type = json_string_member(&root, "type");

	schema->record_name = json_string_member(&root, "title");
	*takes_json_text = type == NULL || strcmp(type, "string") != 0;
	return true;
}

bool
json_schema_write(StringInfo out, bool takes_json_text, const SqlType *type, Datum value,
				  Failure *failure)
{
	int start = out->len;
	JsonbValue ignored;

	if (!takes_json_text || type->kind != KIND_TEXT)
		write_json(out, type, value);
	else if (try_parse_json(bytes_of_varlena(value), &ignored))
		write_text(out, type, value);
	else
		return fail_not_json(failure, value);
	return try_to_utf8_since(out, start) || fail_to_convert(failure);
}
