/* The settings that concern the schema of a topic's keys, or of its values. */
#include "postgres.h"

#include "pg/parse_json.h"
#include "serialize/schema/given.h"
#include "serialize/schema/options.h"
#include "serialize/serializer.h"

typedef struct SettingIds
{
	SettingId serializer;
	SettingId schema;
	SettingId references;
	SettingId id;
	SettingId strategy;
} SettingIds;

/* Indexed by is_key. */
static const SettingIds ids_of[] = {
	{SETTING_VALUE_SERIALIZER, SETTING_VALUE_SCHEMA, SETTING_VALUE_SCHEMA_REFERENCES,
	 SETTING_USE_SCHEMA_ID, SETTING_VALUE_SUBJECT_NAME_STRATEGY},
	{SETTING_KEY_SERIALIZER, SETTING_KEY_SCHEMA, SETTING_KEY_SCHEMA_REFERENCES,
	 SETTING_KEY_USE_SCHEMA_ID, SETTING_KEY_SUBJECT_NAME_STRATEGY},
};

SchemaOptions
schema_options(const Settings *settings, bool is_key)
{
	const SettingIds *ids = &ids_of[is_key];
	SchemaOptions options = {
		.format = setting_enum(settings, ids->serializer),
		.given = setting_text(settings, ids->schema),
		.references = setting_text(settings, ids->references),
		.id = (int32) setting_int(settings, ids->id),
		.strategy = setting_enum(settings, ids->strategy),
	};

	options.from_registry = options.id >= 0 || setting_bool(settings, SETTING_USE_LATEST_VERSION);
	return options;
}

static void
check_references(const SchemaOptions *options, const SettingIds *ids, const char *place)
{
	List *references = NIL;
	JsonbValue json;

	if (!try_parse_json(bytes_of_string(options->references), &json) ||
		!read_schema_references(&json, &references))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for setting \"%s\"%s", setting_name(ids->references), place),
			errhint("Give a JSON array of up to %d objects, such as [{\"name\": \"shop.Money\", "
					"\"subject\": \"money\", \"version\": 1}].",
					MAX_SCHEMA_REFERENCES));
	if (options->given == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("setting \"%s\"%s needs %s", setting_name(ids->references), place,
					   setting_name(ids->schema)),
				errdetail("A derived schema has no references, and one from the registry brings "
						  "its own."));
}

static void
check_part(const Settings *settings, bool is_key, const char *place)
{
	const SettingIds *ids = &ids_of[is_key];
	SchemaOptions options = schema_options(settings, is_key);
	AvroOptions avro = {.only_check = options.references != NULL || options.from_registry};
	GivenSchema given;
	Failure failure;

	if (!is_registry_format(options.format))
		return;
	if (!setting_is_set(settings, SETTING_SCHEMA_REGISTRY_URL))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s%s needs a schema registry", setting_shown(settings, ids->serializer), place),
			errhint("Set schema.registry.url for the producer."));
	if (options.from_registry && setting_bool(settings, SETTING_AUTO_REGISTER_SCHEMAS))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s%s conflicts with auto.register.schemas=true",
				   setting_shown(settings, options.id >= 0 ? ids->id : SETTING_USE_LATEST_VERSION),
				   place),
			errhint("Set auto.register.schemas=false to encode by the registry's schema."));
	if (options.references != NULL)
		check_references(&options, ids, place);
	if (options.given != NULL &&
		!given_schema_read(&given, options.format, options.given, avro, &failure))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for setting \"%s\"%s: %s", setting_name(ids->schema), place,
					   failure.reason),
				errhint("With %s it must be a schema of that format.",
						setting_shown(settings, ids->serializer)));
}

static void
check_token_source(const Settings *settings)
{
	static const SettingId of_own_client[] = {SETTING_BEARER_AUTH_ISSUER_ENDPOINT_URL,
											  SETTING_BEARER_AUTH_CLIENT_ID,
											  SETTING_BEARER_AUTH_CLIENT_SECRET};
	bool has_own_client =
		setting_enum(settings, SETTING_BEARER_AUTH_CREDENTIALS_SOURCE) == BEARER_OAUTHBEARER;

	for (size_t i = 0; i < lengthof(of_own_client); i++)
		if (!has_own_client && setting_is_set(settings, of_own_client[i]))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("setting \"%s\" needs bearer.auth.credentials.source=OAUTHBEARER",
						   setting_name(of_own_client[i])));
}

void
check_schema_settings(const Settings *settings, const char *topic)
{
	const char *place = topic[0] != '\0' ? psprintf(" of topic \"%s\"", topic) : "";

	check_token_source(settings);
	check_part(settings, true, place);
	check_part(settings, false, place);
}
