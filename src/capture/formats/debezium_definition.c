/* The options and schemas of format debezium. */
#include "postgres.h"

#include "capture/formats/debezium.h"
#include "capture/formats/debezium_avro.h"
#include "pg/parse_json.h"
#include "send/topic_info.h"

static const Option options[] = {
	{"topic.prefix"},
	{"schemas.enable", "false", BOOLEAN_CHOICES},
	{"key.converter.schemas.enable", NULL, BOOLEAN_CHOICES},
	{"value.converter.schemas.enable", NULL, BOOLEAN_CHOICES},
	{"key.converter", NULL, "avro"},
	{"value.converter", NULL, "avro"},
	{"key.converter.replace.null.with.default", NULL, BOOLEAN_CHOICES},
	{"value.converter.replace.null.with.default", NULL, BOOLEAN_CHOICES},
	{"schema.name.adjustment.mode", "none", "none, avro"},
	{"field.name.adjustment.mode", "none", "none, avro"},
	{"topic.regex"},
	{"topic.replacement", ""},
	{"tombstones.on.delete", "true", BOOLEAN_CHOICES},
	DEBEZIUM_TYPE_OPTIONS,
	{NULL},
};

/* The schema of the envelope's fields that follow `after`. */
static const char rest_of_envelope[] =
	"{'type':'struct','fields':["
	"{'type':'string','optional':false,'field':'version'},"
	"{'type':'string','optional':false,'field':'connector'},"
	"{'type':'string','optional':false,'field':'name'},"
	"{'type':'int64','optional':false,'field':'ts_ms'},"
	"{'type':'string','optional':true,'name':'io.debezium.data.Enum','version':1,'parameters':"
	"{'allowed':'true,first,first_in_data_collection,last_in_data_collection,last,false,"
	"incremental'},'default':'false','field':'snapshot'},"
	"{'type':'string','optional':false,'field':'db'},"
	"{'type':'string','optional':true,'field':'sequence'},"
	"{'type':'int64','optional':true,'field':'ts_us'},"
	"{'type':'int64','optional':true,'field':'ts_ns'},"
	"{'type':'string','optional':false,'field':'schema'},"
	"{'type':'string','optional':false,'field':'table'},"
	"{'type':'int64','optional':true,'field':'txId'},"
	"{'type':'int64','optional':true,'field':'lsn'},"
	"{'type':'int64','optional':true,'field':'xmin'},"
	"{'type':'string','optional':true,'field':'origin'},"
	"{'type':'int64','optional':true,'field':'origin_lsn'}],"
	"'optional':false,'name':'io.debezium.connector.postgresql.Source','version':1,"
	"'field':'source'},"
	"{'type':'struct','fields':["
	"{'type':'string','optional':false,'field':'id'},"
	"{'type':'int64','optional':false,'field':'total_order'},"
	"{'type':'int64','optional':false,'field':'data_collection_order'}],"
	"'optional':true,'name':'event.block','version':1,'field':'transaction'},"
	"{'type':'string','optional':false,'field':'op'},"
	"{'type':'int64','optional':true,'field':'ts_ms'},"
	"{'type':'int64','optional':true,'field':'ts_us'},"
	"{'type':'int64','optional':true,'field':'ts_ns'}";

char *
envelope_schema(const Definition *definition, const Struct *row)
{
	char *rest = pstrdup(rest_of_envelope);

	for (char *quote = rest; (quote = strchr(quote, '\'')) != NULL;)
		*quote = '"';
	return psprintf(
		"{\"type\":\"struct\",\"fields\":[%s,\"field\":\"before\"},%s,\"field\":\"after\"},%s],"
		"\"optional\":false,\"name\":%s,\"version\":2}",
		row->schema, row->schema, rest, json_quoted(schema_name(definition, "Envelope")));
}

bool
debezium_wants_schema(const Definition *definition, bool is_key)
{
	const char *option = is_key ? "key.converter.schemas.enable" : "value.converter.schemas.enable";

	return option_is_true(definition,
						  option_text(definition, option) != NULL ? option : "schemas.enable");
}

/* A capture from 0.1.0 goes on handing JSON to any serializer, since its keys must not change. */
const char *
serializer_problem(const Definition *definition, SerializerKind kind)
{
	if (definition->first_name == NULL ||
		(kind != SERIALIZER_PROTOBUF && kind != SERIALIZER_JSON_SCHEMA))
		return NULL;
	return "format debezium can be written as JSON or Avro, but the topic's serializer is protobuf "
		   "or json_schema";
}

static void
check_serializer(const Definition *definition, const char *side, SerializerKind kind)
{
	const char *problem = serializer_problem(definition, kind);

	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg_internal("%s", problem),
				errhint("Set %s.serializer of topic \"%s\" to avro or auto, or use format row.",
						side, definition->topic));
	if (kind != SERIALIZER_AVRO && option_text(definition, psprintf("%s.converter", side)) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s.converter is Avro, but %s.serializer of topic \"%s\" is not", side, side,
				   definition->topic),
			errhint(
				"First set it to avro, and set schema.registry.url, with kproducer.configure()."));
}

static bool
same_member(const JsonbValue *a, const JsonbValue *b, const char *name)
{
	return same_string(a != NULL ? json_string_member(a, name) : NULL,
					   b != NULL ? json_string_member(b, name) : NULL);
}

/* Whether two schemas have the same fields, encoded alike.  Defaults and enums' labels may differ.
 */
static bool
describe_same_values(const JsonbValue *a, const JsonbValue *b)
{
	bool same = same_member(a, b, "type") && same_member(a, b, "field") &&
				(connect_type_is(a, "struct") || same_member(a, b, "name")) &&
				same_member(json_member(a, "parameters"), json_member(b, "parameters"), "scale") &&
				connect_field_count(a) == connect_field_count(b);

	for (int i = 0; same && i < connect_field_count(a); i++)
		same = describe_same_values(connect_field(a, i), connect_field(b, i));
	return same && (!connect_type_is(a, "array") ||
					describe_same_values(json_member(a, "items"), json_member(b, "items")));
}

bool
same_debezium_keys(const Definition *a, const Definition *b)
{
	if (debezium_wants_schema(a, true) != debezium_wants_schema(b, true))
		return false;
	if (a->key_schema == NULL || b->key_schema == NULL)
		return true;
	if (key_has_schema(a))
		return strcmp(a->key_schema, b->key_schema) == 0 &&
			   (debezium_wants_schema(a, true) ||
				(a->first_name == NULL) == (b->first_name == NULL));
	return describe_same_values(parse_connect_schema(a->key_schema),
								parse_connect_schema(b->key_schema));
}

static void
check_column(const Definition *definition, Form_pg_attribute column)
{
	if (debezium_type(definition, sql_type(column->atttypid), column->atttypmod)->encoding ==
		AS_NOTHING)
		ereport(WARNING,
				errmsg("column \"%s\" is left out, since format debezium does not know type %s",
					   NameStr(column->attname), format_type_be(column->atttypid)),
				errhint("Set the option include.unknown.datatypes to send its text as bytes."));
}

/* The stored schema of the key stays for as long as it is true of the key's values. */
static void
define(Definition *definition, Relation relation)
{
	const TopicInfo *topic = find_topic_info(producer_by_name(definition->producer, false),
											 bytes_of_string(definition->topic));

	check_serializer(definition, "key", topic->key.kind);
	check_serializer(definition, "value", topic->value.kind);

	char *derived = derive_key_schema(definition, relation);

	if (definition->key_schema == NULL ||
		!describe_same_values(parse_connect_schema(definition->key_schema),
							  parse_connect_schema(derived)))
		definition->key_schema = derived;
}

const Format debezium_format = {
	.name = "debezium",
	.options = options,
	.has_truncate_event = true,
	.key_may_hold_nulls = true,
	.define = define,
	.check_column = check_column,
	.prepare = prepare_envelope,
	.send = send_envelope,
};
