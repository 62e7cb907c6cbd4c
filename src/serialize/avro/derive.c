/*
 * The Avro schema of a SQL type.  Every field may be null and defaults to it, even if its column is
 * NOT NULL: that is what lets a schema with more or fewer columns read the messages of this one.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "serialize/avro/avro.h"

#define LOGICAL(type, name) "{\"type\":\"" type "\",\"logicalType\":\"" name "\"}"

static void derive_type(Derivation *derivation, StringInfo out, const SqlType *type, int32 typmod,
						bool nullable);

static void
derive_record(Derivation *derivation, StringInfo out, const SqlType *type, int32 typmod)
{
	bool is_new;
	const DerivedRow *row = derive_row(derivation, type->base, typmod, &is_new);

	if (!is_new)
	{
		appendStringInfo(out, "\"%s\"", row->name);
		return;
	}

	const RowShape *shape = row_shape_of_type(row->type, row->typmod);
	const char *last_dot = strrchr(row->name, '.');
	char **names = field_names(shape, false);

	appendStringInfo(out,
					 "{\"type\":\"record\",\"name\":\"%s\",\"namespace\":\"%.*s\",\"fields\":[",
					 last_dot + 1, (int) (last_dot - row->name), row->name);
	for (int i = 0; i < shape->count; i++)
	{
		appendStringInfo(out, "%s{\"name\":\"%s\",\"type\":", i > 0 ? "," : "", names[i]);
		derive_type(derivation, out, shape->columns[i].type, shape->columns[i].typmod, true);
		appendStringInfoString(out, ",\"default\":null}");
	}
	appendStringInfoString(out, "]}");
}

/* SQL lets the scale be negative or above the precision, and Avro does not. */
static void
derive_decimal(StringInfo out, int32 typmod)
{
	int precision = ((typmod - VARHDRSZ) >> 16) & 0xffff;
	int scale = (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;

	appendStringInfo(
		out, "{\"type\":\"bytes\",\"logicalType\":\"decimal\",\"precision\":%d,\"scale\":%d}",
		scale < 0 ? precision - scale : Max(precision, scale), Max(scale, 0));
}

static const char *
scalar_schema(TypeKind kind, bool in_milliseconds)
{
	switch (kind)
	{
		case KIND_BOOL:
			return "\"boolean\"";
		case KIND_INT2:
		case KIND_INT4:
			return "\"int\"";
		case KIND_INT8:
			return "\"long\"";
		case KIND_FLOAT4:
			return "\"float\"";
		case KIND_FLOAT8:
			return "\"double\"";
		case KIND_BYTEA:
			return "\"bytes\"";
		case KIND_UUID:
			return LOGICAL("string", "uuid");
		case KIND_DATE:
			return LOGICAL("int", "date");
		case KIND_TIME:
			return in_milliseconds ? LOGICAL("int", "time-millis") : LOGICAL("long", "time-micros");
		case KIND_TIMESTAMP:
			/* Readers that need milliseconds know no local timestamp. */
			return in_milliseconds ? LOGICAL("long", "timestamp-millis")
								   : LOGICAL("long", "local-timestamp-micros");
		case KIND_TIMESTAMPTZ:
			return in_milliseconds ? LOGICAL("long", "timestamp-millis")
								   : LOGICAL("long", "timestamp-micros");
		default:
			return "\"string\"";
	}
}

static void
derive_type(Derivation *derivation, StringInfo out, const SqlType *type, int32 typmod,
			bool nullable)
{
	if (typmod < 0)
		typmod = type->base_typmod;

	bool is_decimal = type->kind == KIND_NUMERIC && typmod >= VARHDRSZ;
	bool by_old_rules = derivation->schema->by_old_rules;

	check_stack_depth();

	/* Readers disagree on whether a message that is just "bytes" has a length, so it is a union. */
	if (nullable || is_decimal)
		appendStringInfoString(out, nullable || !by_old_rules ? "[\"null\"," : "[");
	if (is_decimal)
	{
		derive_decimal(out, typmod);
		if (by_old_rules)
			appendStringInfoString(out, ",\"string\"");
	}
	else if (has_known_columns(type, typmod))
		derive_record(derivation, out, type, typmod);
	else if (type->kind == KIND_ARRAY)
	{
		appendStringInfoString(out, "{\"type\":\"array\",\"items\":");
		derive_type(derivation, out, type->element, typmod, true);
		appendStringInfoChar(out, '}');
	}
	else
		appendStringInfoString(out, scalar_schema(type->kind, derivation->in_milliseconds));
	if (nullable || is_decimal)
		appendStringInfoChar(out, ']');
}

void
avro_derive(Derivation *derivation)
{
	StringInfoData definition;

	initStringInfo(&definition);
	derive_type(derivation, &definition, derivation->type, derivation->typmod, false);
	derivation->schema->definition = definition.data;
}
