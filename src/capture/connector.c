/* A Debezium connector's whole configuration, pasted as the options of a capture. */
#include "postgres.h"

#include "common/string.h"

#include "capture/connector.h"
#include "capture/format.h"
#include "capture/masks.h"

/* These concern Kafka Connect, the replication slot or the snapshot, and change no message. */
static const char ignored[] =
	"name, connector\\.class, connector\\.plugin\\.version, tasks\\.max.*, plugin\\.name, "
	"(database|driver|slot|publication|publish|heartbeat|signal|notification|errors|status|"
	"schema\\.history|topic\\.(creation|heartbeat|transaction|cache)|incremental|producer|consumer|"
	"admin|"
	"offsets?|max|poll|query|retriable|config|openlineage|custom\\.metric|lsn|xmin|streaming|"
	"internal|"
	"exactly\\.once|transaction\\.boundary|connection|executor|guardrail|message\\.prefix)(\\..*)?,"
	" "
	"snapshot\\.(?!select\\.statement).*, read\\.only, flush\\.lsn\\.source, "
	"schema\\.refresh\\.mode, "
	"include\\.schema\\.changes, (unavailable|toasted)\\.value\\.placeholder, "
	"extended\\.headers\\.enabled, "
	"event\\.(processing|converting)\\.failure\\.handling\\.mode, table\\.ignore\\.builtin, "
	"(key|value)\\.converter\\.(schema\\.registry|basic\\.auth|bearer\\.auth|apicurio\\.(auth|"
	"registry\\.(url|"
	"auto-register.*|find-latest|as-confluent|use-id|headers\\.enabled))|auto\\.register|schemas\\."
	"cache).*, "
	"table\\.(op|field\\.op)\\.invalid\\.behavior, tracing\\..*";

/* We do what these do at their defaults, and nothing else. */
static const Property only_values[] = {
	{"hstore.handling.mode", "json"},
	{"money.fraction.digits", "2"},
	{"topic.delimiter", "."},
	{"topic.naming.strategy", "io.debezium.schema.SchemaTopicNamingStrategy"},
	{"provide.transaction.metadata", "false"},
	{"include.schema.comments", "false"},
	{"header.converter", "org.apache.kafka.connect.storage.SimpleHeaderConverter"},
	{"key.converter.decimal.format", "base64"},
	{"value.converter.decimal.format", "base64"},
	{"predicates", ""},
};

typedef struct Connector
{
	List *properties; /* those not dealt with yet */
	List *options;
	const Format *format;
} Connector;

/* Removes the property, and returns its value or NULL. */
static const char *
take(Connector *connector, const char *name)
{
	ListCell *cell;

	foreach (cell, connector->properties)
	{
		const Property *property = lfirst(cell);

		if (pg_strcasecmp(property->name, name) == 0)
		{
			connector->properties = foreach_delete_current(connector->properties, cell);
			return property->value;
		}
	}
	return NULL;
}

static void
add_option(Connector *connector, const char *name, const char *value)
{
	Property *property = palloc(sizeof(Property));

	*property = (Property){name, value};
	connector->options = lappend(connector->options, property);
}

static void
refuse(const char *name, const char *value, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			value != NULL
				? errmsg("the connector's property \"%s\" is not supported with the value \"%s\"",
						 name, value)
				: errmsg("the connector's property \"%s\" is not supported", name),
			errdetail("Without it, the messages could differ from the connector's."),
			errhint("%s", hint != NULL ? hint : "Remove it if consumers can do without it."));
}

static void
take_transform(Connector *connector, const char *alias, bool is_only_one)
{
	const char *name = psprintf("transforms.%s.type", alias);
	const char *type = take(connector, name);

	if (!is_only_one || type == NULL)
		refuse(name, type, "One transform is supported: EventRouter or RegexRouter.");
	else if (pg_str_endswith(type, ".outbox.EventRouter"))
		connector->format = &router_format;
	else if (pg_str_endswith(type, ".RegexRouter"))
	{
		add_option(connector, "topic.regex",
				   take(connector, psprintf("transforms.%s.regex", alias)));
		add_option(connector, "topic.replacement",
				   take(connector, psprintf("transforms.%s.replacement", alias)));
	}
	else
		refuse(name, type,
			   pg_str_endswith(type, ".ExtractNewRecordState")
				   ? "Format row sends rows without an envelope, but writes keys and types "
					 "differently."
				   : NULL);
}

static void
take_transforms(Connector *connector)
{
	const char *given = take(connector, "transforms");
	List *aliases = given != NULL && *given != '\0' ? split_trimmed(given, ',') : NIL;

	for (int i = 0; i < list_length(aliases); i++)
		take_transform(connector, list_nth(aliases, i), i == 0);
}

static void
take_envelope_converter(Connector *connector, const char *name)
{
	const char *converter = take(connector, name);
	const char *schemas_name = psprintf("%s.schemas.enable", name);
	const char *schemas = take(connector, schemas_name);

	if (converter != NULL && pg_str_endswith(converter, ".AvroConverter"))
		add_option(connector, name, "avro");
	else if (converter != NULL && !pg_str_endswith(converter, ".json.JsonConverter"))
		refuse(name, converter, "Envelopes can be written as by JsonConverter or AvroConverter.");
	else
		add_option(connector, schemas_name, schemas != NULL ? schemas : "true");
	if (converter == NULL && schemas == NULL)
		ereport(NOTICE,
				errmsg("the connector has no \"%s\", so JSON with schemas is assumed", name),
				errhint("If the Connect worker's configuration says otherwise, add its properties "
						"to the options."));
}

/* Format outbox sends a key or payload as it is, which is what these converters come to. */
static void
take_router_converter(Connector *connector, const char *name, bool expands)
{
	const char *converter = take(connector, name);
	const char *schemas = take(connector, psprintf("%s.schemas.enable", name));

	if (converter == NULL)
		ereport(NOTICE, errmsg("the connector has no \"%s\", so StringConverter is assumed", name));
	else if (!matches_any(".*\\.(String|ByteArray|BinaryData|ByteBuffer)Converter", converter) &&
			 !(expands && pg_str_endswith(converter, ".json.JsonConverter") && schemas != NULL &&
			   pg_strcasecmp(schemas, "false") == 0))
		refuse(name, converter,
			   "Format outbox sends keys and payloads as they are stored. For JSON strings, remove "
			   "the property and set the topic's serializer to json.");
}

static bool
expands_payload(const Connector *connector)
{
	ListCell *cell;

	foreach (cell, connector->properties)
	{
		const Property *property = lfirst(cell);

		if (pg_str_endswith(property->name, "table.expand.json.payload") && property->value != NULL)
			return pg_strcasecmp(property->value, "true") == 0;
	}
	return false;
}

/* Returns false if the property is neither an option nor an error, and so is ignored. */
static bool
take_other(Connector *connector, const Property *property)
{
	const char *name = without_transform_prefix(property->name);

	if (find_option(connector->format, name) != NULL || is_mask_option(name))
	{
		add_option(connector, name, property->value);
		return true;
	}
	for (size_t i = 0; i < lengthof(only_values); i++)
	{
		if (pg_strcasecmp(name, only_values[i].name) != 0)
			continue;
		if (property->value != NULL && pg_strcasecmp(property->value, only_values[i].value) != 0)
			refuse(name, property->value, NULL);
		return true;
	}

	/* The router makes the options of envelopes pointless.  An unknown value may be a secret. */
	if (!matches_any(ignored, name) && find_option(&debezium_format, name) == NULL)
		refuse(property->name, NULL, NULL);
	return false;
}

List *
apply_connector(List *properties, const Format **format)
{
	Connector connector = {list_copy(properties), NIL, &debezium_format};
	const char *class = take(&connector, "connector.class");
	StringInfo unused = makeStringInfo();
	ListCell *cell;

	if (class == NULL)
		return properties;
	if (!pg_str_endswith(class, "PostgresConnector"))
		refuse("connector.class", class,
			   "Only Debezium's connector for PostgreSQL can be replaced.");
	take_transforms(&connector);
	if (*format != connector.format && *format != &row_format)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("this connector's messages have format %s, not %s", connector.format->name,
					   (*format)->name));
	*format = connector.format;
	if (connector.format == &router_format)
	{
		take_router_converter(&connector, "key.converter", false);
		take_router_converter(&connector, "value.converter", expands_payload(&connector));
	}
	else
	{
		take_envelope_converter(&connector, "key.converter");
		take_envelope_converter(&connector, "value.converter");

		/* Debezium's default differs from ours.  The connector's own property comes later. */
		add_option(&connector, OPTION_SKIP_UNCHANGED, "false");
	}
	foreach (cell, connector.properties)
		if (!take_other(&connector, lfirst(cell)))
			appendStringInfo(unused, ", %s", ((Property *) lfirst(cell))->name);
	ereport(NOTICE,
			errmsg("using format %s for the connector's configuration", connector.format->name),
			unused->len > 0 ? errdetail("These properties concern only Kafka Connect or the "
										"replication slot, and are not used: %s.",
										unused->data + 2)
							: 0);
	return connector.options;
}
