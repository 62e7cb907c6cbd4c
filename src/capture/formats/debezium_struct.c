/* A key or a row as one of Kafka Connect's structs. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/connector.h"
#include "capture/formats/debezium_struct.h"
#include "capture/masks.h"
#include "pg/catalog.h"
#include "serialize/buffer.h"

char *
json_quoted(const char *string)
{
	StringInfo json = makeStringInfo();

	escape_json(json, string);
	return json->data;
}

char *
avro_name(const char *name, bool has_namespace)
{
	StringInfo valid = makeStringInfo();

	for (const char *c = name; *c != '\0'; c += pg_mblen(c))
	{
		if (isdigit((unsigned char) *c) && (c == name || (has_namespace && c[-1] == '.')))
			appendStringInfoChar(valid, '_');
		appendStringInfoChar(valid, (!IS_HIGHBIT_SET(*c) && isalnum((unsigned char) *c)) ||
											(*c == '.' && has_namespace)
										? *c
										: '_');
	}
	return valid->data;
}

/* With a topic.prefix, the name is Debezium's whatever the topic is. */
char *
schema_name(const Definition *definition, const char *suffix)
{
	const char *table =
		definition->first_name != NULL && option_text(definition, "topic.prefix") != NULL
			? with_topic_prefix(definition, definition->first_name, true)
			: definition->topic;
	char *name = psprintf("%s.%s", table, suffix);

	return option_is(definition, "schema.name.adjustment.mode", "avro") ? avro_name(name, true)
																		: name;
}

static bool
is_not_null_domain(Oid type)
{
	HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));

	return tuple != NULL && ((Form_pg_type) GETSTRUCT(tuple))->typnotnull;
}

static const Mask *
mask_of(List *masks, const RowColumn *column)
{
	ListCell *cell;

	foreach (cell, masks)
		if (((Mask *) lfirst(cell))->index == column->index)
			return lfirst(cell);
	return NULL;
}

static const char *
mask_parameters(const Mask *mask, const RowColumn *column)
{
	int32 typmod = column->typmod >= 0 ? column->typmod : column->type->base_typmod;

	if (mask == NULL ||
		(mask->kind == MASK_TRUNCATE && typmod >= VARHDRSZ && typmod - VARHDRSZ <= mask->length))
		return "";
	if (mask->kind == MASK_TRUNCATE)
		return psprintf(",\"parameters\":{\"truncateLength\":\"%d\"}", mask->length);
	return ",\"parameters\":{\"masked\":\"true\"}";
}

/*
 * Defaults and NOT NULL are the captured table's, so that all its partitions have one schema.  They
 * are read without locking that table, which a writer of one partition must not wait for.
 */
static Field
describe_field(const Definition *definition, const RowShape *shape, int position)
{
	const RowColumn *column = &shape->columns[position];
	HeapTuple tuple = SearchSysCacheCopyAttName(
		definition->table, NameStr(TupleDescAttr(shape->desc, column->index)->attname));
	Form_pg_attribute in_root = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;
	const char *name = option_is(definition, "field.name.adjustment.mode", "avro")
						   ? avro_name(column->name, false)
						   : column->name;
	Field field = {column, debezium_type(definition, column->type, column->typmod),
				   bytes_of_string(psprintf("%s:", json_quoted(name))), .null_json = "null"};

	if (in_root == NULL)
		return field;
	field.required = (in_root->attnotnull && column_has_no_nulls(shape->desc, column->index)) ||
					 is_not_null_domain(column->type->oid);
	field.default_json = debezium_default(in_root, field.type);
	return field;
}

static void
add_to_schema(StringInfo schema, const Field *field, const char *parameters)
{
	const DebeziumType *type = field->type;
	bool always_optional = type->encoding == AS_GEOMETRY && type->sql->base != POINTOID;

	appendStringInfo(schema, "%s{%s,\"optional\":%s%s%s",
					 schema->data[schema->len - 1] == '[' ? "" : ",",
					 type->encoding == AS_NOTHING ? "\"type\":\"string\"" : type->schema_type,
					 field->required && !always_optional ? "false" : "true",
					 type->encoding == AS_NOTHING ? "" : type->schema_detail, parameters);
	if (field->default_json != NULL)
		appendStringInfo(schema, ",\"default\":%s", field->default_json);
	appendStringInfo(schema, ",\"field\":%.*s}", field->label.len - 1, field->label.data);
}

static const DebeziumType *
with_optional_elements(const DebeziumType *type)
{
	DebeziumType *copy = memcpy(palloc(sizeof(DebeziumType)), type, sizeof(DebeziumType));

	if (type->encoding == AS_ARRAY)
		copy->schema_type = debezium_array_schema(type->element, true);
	return copy;
}

static Struct
describe_struct(const Definition *definition, const RowShape *shape, List *masks, bool is_key)
{
	Struct layout = {0, palloc0(shape->count * sizeof(Field))};
	StringInfo schema = makeStringInfo();

	appendStringInfoString(schema, "{\"type\":\"struct\",\"fields\":[");
	for (int i = 0; i < shape->count; i++)
	{
		Field field = describe_field(definition, shape, i);

		/* A key cannot do without a column, so there an unknown type goes as text. */
		if (field.type->encoding == AS_NOTHING && !is_key)
			continue;

		/* A key that 0.1.0 defined has no defaults, NOT NULL of domains or required elements. */
		if (is_key && definition->first_name == NULL)
		{
			field.default_json = NULL;
			field.required = column_has_no_nulls(shape->desc, field.column->index);
			field.type = with_optional_elements(field.type);
		}
		add_to_schema(schema, &field, mask_parameters(mask_of(masks, field.column), field.column));
		layout.fields[layout.count++] = field;
	}
	appendStringInfo(schema, "],\"optional\":%s,\"name\":%s", is_key ? "false" : "true",
					 json_quoted(schema_name(definition, is_key ? "Key" : "Value")));
	layout.schema = schema->data;
	return layout;
}

char *
derive_key_schema(const Definition *definition, Relation relation)
{
	return psprintf(
		"%s}",
		describe_struct(definition, key_shape(definition, RelationGetDescr(relation)), NIL, true)
			.schema);
}

static void
apply_null_option(const Definition *definition, Struct *layout, const char *option)
{
	for (int i = 0; i < layout->count; i++)
		if (layout->fields[i].default_json != NULL && option_is_true(definition, option))
			layout->fields[i].null_json = layout->fields[i].default_json;
}

Struct
key_struct(const CapturedTable *table)
{
	Struct layout = describe_struct(table->definition, table->key, NIL, true);

	apply_null_option(table->definition, &layout, "key.converter.replace.null.with.default");
	return layout;
}

bool
has_full_identity(const CapturedTable *table, Relation relation)
{
	return relation->rd_rel->relreplident == REPLICA_IDENTITY_FULL ||
		   class_row(table->definition->table)->relreplident == REPLICA_IDENTITY_FULL;
}

static bool
is_in_identity(const Bitmapset *identity, int index)
{
	return bms_is_member(index + 1 - FirstLowInvalidHeapAttributeNumber, identity);
}

RowShape *
identity_columns(const CapturedTable *table, Relation relation)
{
	if (relation->rd_rel->relreplident != REPLICA_IDENTITY_INDEX ||
		relation->rd_rel->relkind != RELKIND_RELATION)
		return NULL;

	Bitmapset *identity = RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_IDENTITY_KEY);
	AttrNumber numbers[INDEX_MAX_KEYS];
	int count = 0;

	for (int i = 0; i < table->desc->natts; i++)
		if (is_in_identity(identity, i))
			numbers[count++] = (AttrNumber) (i + 1);
	return row_shape_create(table->desc, numbers, count);
}

/* Debezium masks the empty string that it has in place of the value. */
static const char *
masked_placeholder(const Field *field, const Mask *mask)
{
	StringInfo json = makeStringInfo();
	Datum value = CStringGetTextDatum("");
	bool isnull = !field->required;

	mask_value(mask, &value, &isnull);
	if (isnull)
		return NULL;
	write_debezium_value(json, field->type, value);
	return pnstrdup(json->data, json->len);
}

static const char *
placeholder_of(const CapturedTable *table, const Field *field)
{
	const Mask *mask = mask_of(table->masks, field->column);
	const char *masked =
		mask != NULL && mask->kind != MASK_TRUNCATE ? masked_placeholder(field, mask) : NULL;

	if (masked != NULL)
		return masked;
	if (field->default_json != NULL &&
		(field->required ||
		 !option_is(table->definition, "value.converter.replace.null.with.default", "false")))
		return field->default_json;
	return field->required ? field->type->zero : "null";
}

Struct
row_struct(const CapturedTable *table, Relation relation)
{
	const Definition *definition = table->definition;
	Struct layout = describe_struct(definition, table->value, table->masks, false);
	bool whole = table->key->count == 0 || relation->rd_rel->relkind != RELKIND_RELATION ||
				 has_full_identity(table, relation);
	Bitmapset *identity =
		whole ? NULL : RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_IDENTITY_KEY);

	apply_null_option(definition, &layout, "value.converter.replace.null.with.default");
	for (int i = 0; i < layout.count; i++)
	{
		Field *field = &layout.fields[i];
		const SqlType *element = field->column->type->element;
		const Mask *mask = mask_of(table->masks, field->column);

		/* Debezium truncates the hexadecimal or base64, and not the bytes. */
		if (mask != NULL && !option_is(definition, "binary.handling.mode", "bytes"))
			unconstify(DebeziumType *, field->type)->max_length = mask->length;
		field->refuses_null_elements = element != NULL && type_is_enum(element->base) &&
									   debezium_wants_schema(definition, false);
		if (!whole && !is_in_identity(identity, field->column->index) &&
			string_position(definition->key_columns, field->column->name) < 0)
			field->placeholder = placeholder_of(table, field);
	}
	return layout;
}

void
write_struct(StringInfo out, const Struct *layout, const Image *row, bool is_before,
			 SendRequest *request)
{
	if (row == NULL)
	{
		buffer_put_literal(out, "null");
		return;
	}
	buffer_put_char(out, '{');
	for (int i = 0; i < layout->count; i++)
	{
		const Field *field = &layout->fields[i];
		int index = field->column->index;

		if (i > 0)
			buffer_put_char(out, ',');
		buffer_put(out, field->label.data, field->label.len);
		if (is_before && field->placeholder != NULL)
			appendStringInfoString(out, field->placeholder);
		else if (row->nulls[index])
			buffer_put(out, field->null_json, (int) strlen(field->null_json));
		else if (unlikely(field->refuses_null_elements) &&
				 array_contains_nulls(DatumGetArrayTypeP(row->values[index])))
		{
			buffer_put_literal(out, "[]");
			hold_request(request, is_before ? NULL : unfit_value_reason(field->column->name));
		}
		else if (!write_debezium_value(out, field->type, row->values[index]) && !is_before)
			hold_request(request, unfit_value_reason(field->column->name));
	}
	buffer_put_char(out, '}');
}
