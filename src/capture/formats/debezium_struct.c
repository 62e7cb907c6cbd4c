/* A key or a row as one of Kafka Connect's structs. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/formats/debezium_struct.h"
#include "capture/formats/debezium_time.h"
#include "pg/owner.h"
#include "serialize/buffer.h"

static Struct
describe_struct(const Definition *definition, const RowShape *shape, bool is_key)
{
	Struct layout = {0, palloc0(shape->count * sizeof(Field))};
	StringInfo schema = makeStringInfo();

	for (int i = 0; i < shape->count; i++)
	{
		const RowColumn *column = &shape->columns[i];
		const DebeziumType *type = debezium_type(definition, column->type, column->typmod);
		bool required = column_has_no_nulls(shape->desc, column->index);
		bool always_optional = type->encoding == AS_GEOMETRY && type->sql->base != POINTOID;

		/* A key cannot do without a column, so there an unknown type goes as text. */
		if (type->encoding == AS_NOTHING && !is_key)
			continue;
		appendStringInfo(schema, "%s{%s,\"optional\":%s%s,\"field\":%.*s}",
						 layout.count > 0 ? "," : "",
						 type->encoding == AS_NOTHING ? "\"type\":\"string\"" : type->schema_type,
						 required && !always_optional ? "false" : "true",
						 type->encoding == AS_NOTHING ? "" : type->schema_detail,
						 column->json_label.len - 1, column->json_label.data);
		layout.fields[layout.count++] = (Field){column, type, required};
	}
	layout.schema_fields = schema->data;
	return layout;
}

Struct
key_struct(const CapturedTable *table)
{
	return describe_struct(table->definition, table->key, true);
}

bool
has_full_identity(const CapturedTable *table, Relation relation)
{
	HeapTuple root = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table->definition->table));

	return relation->rd_rel->relreplident == REPLICA_IDENTITY_FULL ||
		   (root != NULL &&
			((Form_pg_class) GETSTRUCT(root))->relreplident == REPLICA_IDENTITY_FULL);
}

typedef struct Defaulting
{
	Relation relation;
	Field *field;
} Defaulting;

/* Debezium takes a constant default as it is, and any other for the type's zero. */
static void
use_default_as_placeholder(void *argument)
{
	Field *field = ((Defaulting *) argument)->field;
	const DebeziumType *type = field->type;
	Node *expression = eval_const_expressions(
		NULL, build_column_default(((Defaulting *) argument)->relation, field->column->index + 1));
	StringInfo json = makeStringInfo();

	if (IsA(expression, Const) && ((Const *) expression)->constisnull)
		return;
	if (IsA(expression, Const))
		write_debezium_value(json, type, ((Const *) expression)->constvalue);
	else if (type->encoding == AS_ZONED_TIMESTAMP)
		write_debezium_value(json, type, TimestampTzGetDatum(SetEpochTimestamp()));
	else if (type->sql->kind == KIND_UUID)
		appendStringInfoString(json, "\"00000000-0000-0000-0000-000000000000\"");
	else
		appendStringInfoString(json, type->zero);
	field->placeholder = pnstrdup(json->data, json->len);
}

static void
choose_placeholder(const CapturedTable *table, Relation relation, Field *field)
{
	Form_pg_attribute attribute = TupleDescAttr(table->desc, field->column->index);

	field->placeholder = field->required ? field->type->zero : "null";
	if (attribute->atthasdef && attribute->attgenerated == '\0' &&
		field->type->encoding != AS_ARRAY)
		try_as_role(relation->rd_rel->relowner, use_default_as_placeholder,
					&(Defaulting){relation, field});
}

Struct
row_struct(const CapturedTable *table, Relation relation)
{
	Struct layout = describe_struct(table->definition, table->value, false);

	if (table->key->count == 0 || relation->rd_rel->relkind != RELKIND_RELATION ||
		has_full_identity(table, relation))
		return layout;

	Bitmapset *identity = RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_IDENTITY_KEY);

	for (int i = 0; i < layout.count; i++)
	{
		const RowColumn *column = layout.fields[i].column;

		if (!bms_is_member(column->index + 1 - FirstLowInvalidHeapAttributeNumber, identity) &&
			string_position(table->definition->key_columns, column->name) < 0)
			choose_placeholder(table, relation, &layout.fields[i]);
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
		const RowColumn *column = field->column;

		if (i > 0)
			buffer_put_char(out, ',');
		buffer_put(out, column->json_label.data, column->json_label.len);
		if (is_before && field->placeholder != NULL)
			appendStringInfoString(out, field->placeholder);
		else if (row->nulls[column->index])
			buffer_put_literal(out, "null");
		else if (!write_debezium_value(out, field->type, row->values[column->index]) && !is_before)
			hold_request(request, unfit_value_reason(column->name));
	}
	buffer_put_char(out, '}');
}
