/* The .proto file of a SQL type. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "serialize/schema/protobuf.h"

typedef struct ProtoFile
{
	Derivation *derivation;
	List *history;
	List *messages;
	List *definitions; /* a StringInfo for each message, in the same order */
	bool uses[KIND_OTHER + 1];
} ProtoFile;

static ProtobufMessage *derive_message(ProtoFile *file, const DerivedRow *row, Oid origin);

static const char *
scalar_type(TypeKind kind)
{
	switch (kind)
	{
		case KIND_BOOL:
			return "bool";
		case KIND_INT2:
		case KIND_INT4:
			return "int32";
		case KIND_INT8:
			return "int64";
		case KIND_FLOAT4:
			return "float";
		case KIND_FLOAT8:
			return "double";
		case KIND_BYTEA:
			return "bytes";
		case KIND_DATE:
			return "google.type.Date";
		case KIND_TIME:
			return "google.type.TimeOfDay";
		case KIND_TIMESTAMP:
		case KIND_TIMESTAMPTZ:
			return "google.protobuf.Timestamp";
		default:
			return "string";
	}
}

static char *
package_name(const ProtoFile *file)
{
	const char *record_name = file->derivation->schema->record_name;

	return pnstrdup(record_name, strrchr(record_name, '.') - record_name);
}

static ProtobufMessage *
message_of_row(ProtoFile *file, const SqlType *type, int32 typmod)
{
	bool is_new;
	const DerivedRow *row = derive_row(file->derivation, type->base, typmod, &is_new);
	ListCell *cell;

	foreach (cell, file->messages)
		if (((ProtobufMessage *) lfirst(cell))->row == row)
			return lfirst(cell);
	return derive_message(file, row, row->named_after);
}

static void
derive_field(ProtoFile *file, StringInfo out, ProtobufField *field, const char *name,
			 const SqlType *type, int32 typmod)
{
	bool repeated = type->kind == KIND_ARRAY;
	const SqlType *item = repeated ? type->element : type;
	const char *type_name = scalar_type(item->kind);

	field->message = has_known_columns(item, typmod) ? message_of_row(file, item, typmod) : NULL;

	/* In full, since a table may well be called "message" or "group". */
	if (field->message != NULL)
		type_name = psprintf(".%s.%s", package_name(file), field->message->name);
	file->uses[item->kind] = true;

	/* Without "optional", a reader cannot tell null from zero.  A message field does not need it.
	 */
	bool is_message = strchr(type_name, '.') != NULL;
	const char *label = is_message ? "" : "optional ";

	appendStringInfo(out, "  %s%s %s = %d;\n", repeated ? "repeated " : label, type_name, name,
					 field->number);
}

static bool
is_message_name(const ProtoFile *file, const char *name)
{
	ListCell *cell;

	foreach (cell, file->messages)
		if (strcmp(((ProtobufMessage *) lfirst(cell))->name, name) == 0)
			return true;

	/* The imported files' packages have these names. */
	return strcmp(package_name(file), "google") == 0 &&
		   (strcmp(name, "protobuf") == 0 || strcmp(name, "type") == 0);
}

/* All messages share the first one's package. */
static ProtobufMessage *
start_message(ProtoFile *file, const DerivedRow *row, const char *full_name, int field_count)
{
	ProtobufMessage *message =
		palloc(offsetof(ProtobufMessage, fields) + field_count * sizeof(ProtobufField));
	StringInfo definition = makeStringInfo();

	message->row = row;
	message->name = strrchr(full_name, '.') + 1;
	while (is_message_name(file, message->name))
		message->name = psprintf("%s_", message->name);
	appendStringInfo(definition, "\nmessage %s {\n", message->name);
	file->messages = lappend(file->messages, message);
	file->definitions = lappend(file->definitions, definition);
	return message;
}

static int
column_position(const RowShape *origin, const char *name)
{
	for (int i = 0; i < origin->count; i++)
		if (strcmp(origin->columns[i].name, name) == 0)
			return origin->columns[i].index + 1;
	return 0;
}

static FieldNumber *
identify_fields(ProtoFile *file, const DerivedRow *row, const RowShape *shape, Oid origin)
{
	FieldNumber *fields = palloc(shape->count * sizeof(FieldNumber));
	char **names = field_names(shape, !file->derivation->schema->by_old_rules);
	const RowShape *origin_shape = NULL;
	const char *origin_name = "";

	if (origin != RECORDOID)
	{
		/* Numbers follow this type's columns, so altering it must make the schema out of date. */
		derive_watch(file->derivation, origin);
		origin_shape = row_shape_of_type(origin, -1);
		origin_name = type_origin(origin);
	}
	for (int i = 0; i < shape->count; i++)
	{
		int position = origin_shape ? column_position(origin_shape, shape->columns[i].name) : 0;

		fields[i] = (FieldNumber){row->name, names[i], 0, origin_name, position};
	}
	return fields;
}

static ProtobufMessage *
derive_message(ProtoFile *file, const DerivedRow *row, Oid origin)
{
	Schema *schema = file->derivation->schema;
	const RowShape *shape = row_shape_of_type(row->type, row->typmod);
	ProtobufMessage *message = start_message(file, row, row->name, shape->count);
	StringInfo out = llast(file->definitions);
	FieldNumber *fields = identify_fields(file, row, shape, origin);
	List *gone = protobuf_number_fields(fields, shape->count, file->history);
	ListCell *cell;

	check_stack_depth();
	foreach (cell, gone)
		appendStringInfo(out, "  reserved %d;\n", lfirst_int(cell));
	for (int i = 0; i < shape->count; i++)
	{
		schema->field_numbers = lappend(schema->field_numbers, &fields[i]);
		message->fields[i].number = fields[i].number;
		derive_field(file, out, &message->fields[i], fields[i].name, shape->columns[i].type,
					 shape->columns[i].typmod);
	}
	return message;
}

/* protoc looks for "google" from the inside out, so it would find a message or package of ours. */
static bool
hides_google(const ProtoFile *file)
{
	return is_message_name(file, "google") ||
		   strstr(psprintf("%s.", package_name(file)), ".google.") != NULL;
}

static void
append_definition(StringInfo text, const char *definition, bool qualify_google)
{
	const char *next;

	for (; qualify_google && (next = strstr(definition, " google.")) != NULL; definition = next + 1)
		appendStringInfo(text, "%.*s .", (int) (next - definition), definition);
	appendStringInfo(text, "%s}\n", definition);
}

static char *
file_text(const ProtoFile *file)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	appendStringInfo(&text, "syntax = \"proto3\";\npackage %s;\n", package_name(file));
	if (file->uses[KIND_TIMESTAMP] || file->uses[KIND_TIMESTAMPTZ])
		appendStringInfoString(&text, "import \"google/protobuf/timestamp.proto\";\n");
	if (file->uses[KIND_DATE])
		appendStringInfoString(&text, "import \"google/type/date.proto\";\n");
	if (file->uses[KIND_TIME])
		appendStringInfoString(&text, "import \"google/type/timeofday.proto\";\n");
	foreach (cell, file->definitions)
		append_definition(&text, ((StringInfo) lfirst(cell))->data, hides_google(file));
	return text.data;
}

ProtobufMessage *
protobuf_derive(Derivation *derivation)
{
	const SqlType *type = derivation->type;
	Schema *schema = derivation->schema;
	ProtoFile file = {derivation};
	bool is_new;

	if (type->kind == KIND_ROW)
	{
		const DerivedRow *row = derive_row(derivation, type->base, derivation->typmod, &is_new);

		schema->record_name = row->name;
		file.history = schema_field_history(row->name);
		derive_message(&file, row,
					   OidIsValid(derivation->table) ? get_rel_type_id(derivation->table)
													 : row->named_after);
	}
	else
	{
		schema->record_name = derivation->default_name;

		ProtobufMessage *wrapper = start_message(&file, NULL, derivation->default_name, 1);

		file.history = schema_field_history(schema->record_name);
		wrapper->fields[0].number = 1;
		derive_field(&file, linitial(file.definitions), wrapper->fields, "value", type,
					 derivation->typmod);
	}
	schema->definition = file_text(&file);
	return linitial(file.messages);
}
