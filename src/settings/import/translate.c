#include "postgres.h"

#include "lib/stringinfo.h"

#include "pg/datum.h"
#include "settings/import/translate.h"
#include "settings/value.h"

#define KAFKA "org.apache.kafka.common.serialization."
#define CONFLUENT "io.confluent.kafka.serializers."
#define OAUTH "org.apache.kafka.common.security.oauthbearer."
#define PRODUCER "org.apache.kafka.clients.producer."

typedef struct Translation
{
	const char *theirs;
	const char *ours;
} Translation;

static const Translation serializers[] = {
	{KAFKA "StringSerializer", "string"},
	{KAFKA "ByteArraySerializer", "bytes"},
	{KAFKA "ByteBufferSerializer", "bytes"},
	{KAFKA "BytesSerializer", "bytes"},
	{KAFKA "ShortSerializer", "short"},
	{KAFKA "IntegerSerializer", "integer"},
	{KAFKA "LongSerializer", "long"},
	{KAFKA "FloatSerializer", "float"},
	{KAFKA "DoubleSerializer", "double"},
	{KAFKA "BooleanSerializer", "boolean"},
	{KAFKA "UUIDSerializer", "uuid"},
	{KAFKA "VoidSerializer", "void"},
	{CONFLUENT "KafkaJsonSerializer", "json"},
	{CONFLUENT "KafkaAvroSerializer", "avro"},
	{CONFLUENT "protobuf.KafkaProtobufSerializer", "protobuf"},
	{CONFLUENT "json.KafkaJsonSchemaSerializer", "json_schema"},
	{NULL},
};

static const Translation partitioners[] = {
	{PRODUCER "internals.DefaultPartitioner", "murmur2"},
	{PRODUCER "UniformStickyPartitioner", "murmur2"},
	{PRODUCER "RoundRobinPartitioner", "round_robin"},
	{"consistent_random", "crc32"},
	{"consistent", "crc32"},
	{"murmur2_random", "murmur2"},
	{"fnv1a_random", "fnv1a"},
	{"random", "murmur2"},
	{NULL},
};

static const Translation strategies[] = {
	{CONFLUENT "subject.TopicNameStrategy", "TopicNameStrategy"},
	{CONFLUENT "subject.RecordNameStrategy", "RecordNameStrategy"},
	{CONFLUENT "subject.TopicRecordNameStrategy", "TopicRecordNameStrategy"},
	{NULL},
};

static const Translation retrievers[] = {
	{OAUTH "DefaultJwtRetriever", "client_credentials"},
	{OAUTH "ClientCredentialsJwtRetriever", "client_credentials"},
	{OAUTH "FileJwtRetriever", "client_credentials"},
	{OAUTH "JwtBearerJwtRetriever", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
	{NULL},
};

static const Translation encodings[] = {
	{"latin1", "ISO-8859-1"},
	{"ascii", "US-ASCII"},
	{NULL},
};

/* A class of the same name in another package is the user's own code, so it does not match. */
static const char *
look_up(const Translation *table, const char *value)
{
	for (; table->theirs != NULL; table++)
		if (pg_strcasecmp(table->theirs, value) == 0 ||
			pg_strcasecmp(unqualified_name(table->theirs), value) == 0)
			return table->ours;
	return value;
}

bool
partitioner_ignores_keys(const char *value)
{
	return pg_strcasecmp(value, "random") == 0 ||
		   pg_strcasecmp(unqualified_name(value), "UniformStickyPartitioner") == 0;
}

bool
check_callback_handler(const char *name, const char *value)
{
	static const char *const built_in[] = {
		"OAuthBearerLoginCallbackHandler",
		"JaasClientOauthLoginCallbackHandler",
		"IAMClientCallbackHandler",
		"",
	};
	const char *handler = unqualified_name(value);

	if (strcmp(handler, "IAMOAuthBearerLoginCallbackHandler") == 0)
		return true;
	for (size_t i = 0; i < lengthof(built_in); i++)
		if (strcmp(handler, built_in[i]) == 0)
			return false;
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("the class in setting \"%s\" is not supported", name),
		errdetail("Java classes cannot run here. The handlers for OIDC and MSK IAM are built in."),
		errhint("Another program can keep a token in a file, for a file: URL in "
				"sasl.oauthbearer.token.endpoint.url."));
}

/* Kafka's own examples still list the versions that brokers have long refused. */
static const char *
without_old_tls(const char *name, const char *value)
{
	char *rest = pstrdup(value);
	StringInfo kept = makeStringInfo();
	const char *version;
	bool has_old = false;

	while ((version = strtok_r(rest, ", ", &rest)) != NULL)
	{
		if (pg_strcasecmp(version, "TLSv1") == 0 || pg_strcasecmp(version, "TLSv1.1") == 0)
			has_old = true;
		else
			appendStringInfo(kept, "%s%s", kept->len > 0 ? "," : "", version);
	}
	if (!has_old || kept->len == 0)
		return value;
	ereport(NOTICE, errmsg("versions before TLSv1.2 in setting \"%s\" are not offered", name));
	return kept->data;
}

/* librdkafka counts in other units, and writes 0 for "none". */
static const char *
translate_by_alias(SettingId id, const char *name, const char *value)
{
	bool is_zero = strcmp(value, "0") == 0;

	if (strcmp(name, "queue.buffering.max.kbytes") == 0)
	{
		if (value[strspn(value, "0123456789")] != '\0' || strlen(value) > 10)
			invalid_value(id, value, NULL,
						  "queue.buffering.max.kbytes takes a number of kilobytes.");
		return psprintf("%lld", strtoll(value, NULL, 10) * 1024);
	}
	if (is_zero && (id == SETTING_SEND_BUFFER_BYTES || id == SETTING_RECEIVE_BUFFER_BYTES ||
					id == SETTING_CONNECTIONS_MAX_IDLE_MS))
		return "-1";
	/* librdkafka's "never give up" is what happens here under any timeout. */
	if (is_zero && strcmp(name, "message.timeout.ms") == 0)
		return "";
	return value;
}

const char *
translate_value(SettingId id, const char *name, const char *value)
{
	switch (id)
	{
		case SETTING_KEY_SERIALIZER:
		case SETTING_VALUE_SERIALIZER:
			return look_up(serializers, value);
		case SETTING_PARTITIONER:
			return look_up(partitioners, value);
		case SETTING_KEY_SUBJECT_NAME_STRATEGY:
		case SETTING_VALUE_SUBJECT_NAME_STRATEGY:
			return look_up(strategies, value);
		case SETTING_SERIALIZER_ENCODING:
		case SETTING_KEY_SERIALIZER_ENCODING:
		case SETTING_VALUE_SERIALIZER_ENCODING:
			return look_up(encodings, value);
		case SETTING_HTTPS_ENDPOINT_IDENTIFICATION_ALGORITHM:
		case SETTING_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM:
		case SETTING_SCHEMA_REGISTRY_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM:
			return value[0] == '\0' ? "none" : value;
		case SETTING_SSL_ENABLED_PROTOCOLS:
		case SETTING_SCHEMA_REGISTRY_SSL_ENABLED_PROTOCOLS:
			return without_old_tls(name, value);
		case SETTING_SASL_OAUTHBEARER_GRANT_TYPE:
			return look_up(retrievers, value);
		default:
			return translate_by_alias(id, name, value);
	}
}
