/*
 * Reading a producer's or a topic's settings.  table.def lists them.
 *
 * No accessor needs a transaction or raises an error.  Each gives the value in effect: the topic's,
 * else the producer's, else the default, which may be derived from other settings.
 */
#ifndef SETTINGS_SETTINGS_H
#define SETTINGS_SETTINGS_H

#include "nodes/pg_list.h"

typedef struct Settings Settings;

typedef enum SettingId
{
#define SECTION(title)
#define SETTING(id, ...) SETTING_##id,
#include "settings/table.def"
#undef SETTING
#undef SECTION
	SETTING_COUNT
} SettingId;

/* Added to a SETTING_SSL_* id, gives its SETTING_SCHEMA_REGISTRY_SSL_* twin. */
#define REGISTRY_TLS_OFFSET                                                                        \
	(SETTING_SCHEMA_REGISTRY_SSL_TRUSTSTORE_LOCATION - SETTING_SSL_TRUSTSTORE_LOCATION)

/* Values of setting_enum().  table.def binds each choice to one of these, or to another constant.
 */
typedef enum SerializerKind
{
	SERIALIZER_AUTO,
	SERIALIZER_STRING,
	SERIALIZER_BYTES,
	SERIALIZER_SHORT,
	SERIALIZER_INTEGER,
	SERIALIZER_LONG,
	SERIALIZER_FLOAT,
	SERIALIZER_DOUBLE,
	SERIALIZER_BOOLEAN,
	SERIALIZER_UUID,
	SERIALIZER_VOID,
	SERIALIZER_JSON,
	SERIALIZER_AVRO,
	SERIALIZER_PROTOBUF,
	SERIALIZER_JSON_SCHEMA,
	SERIALIZER_FUNCTION
} SerializerKind;

typedef enum SecurityProtocol
{
	SECURITY_PLAINTEXT,
	SECURITY_SSL,
	SECURITY_SASL_PLAINTEXT,
	SECURITY_SASL_SSL
} SecurityProtocol;

typedef enum SaslMechanism
{
	MECHANISM_NONE = -1,
	MECHANISM_PLAIN,
	MECHANISM_SCRAM_SHA_256,
	MECHANISM_SCRAM_SHA_512,
	MECHANISM_OAUTHBEARER,
	MECHANISM_AWS_MSK_IAM,
	MECHANISM_GSSAPI
} SaslMechanism;

typedef enum OauthGrant
{
	GRANT_CLIENT_CREDENTIALS,
	GRANT_JWT_BEARER
} OauthGrant;

typedef enum AssertionAlgorithm
{
	ASSERTION_RS256,
	ASSERTION_ES256
} AssertionAlgorithm;

typedef enum AwsSource
{
	AWS_SOURCE_AUTO,
	AWS_SOURCE_ENVIRONMENT,
	AWS_SOURCE_WEB_IDENTITY,
	AWS_SOURCE_CONTAINER,
	AWS_SOURCE_INSTANCE
} AwsSource;

typedef enum SubjectStrategy
{
	SUBJECT_TOPIC_NAME,
	SUBJECT_RECORD_NAME,
	SUBJECT_TOPIC_RECORD_NAME
} SubjectStrategy;

typedef enum RegistryLogin
{
	REGISTRY_LOGIN_USER_INFO,
	REGISTRY_LOGIN_SASL_INHERIT
} RegistryLogin;

typedef enum BearerSource
{
	BEARER_STATIC_TOKEN,
	BEARER_OAUTHBEARER,
	BEARER_SASL_INHERIT
} BearerSource;

typedef enum TimePrecision
{
	TIME_MICROSECONDS,
	TIME_MILLISECONDS
} TimePrecision;

/* setting_int() gives -1 for all, auto, default, never and unlimited, and percent for a fraction.
 */
extern int64 setting_int(const Settings *settings, SettingId id);
extern bool setting_bool(const Settings *settings, SettingId id);
extern int setting_enum(const Settings *settings, SettingId id);

/* In the database's encoding and in canonical spelling.  NULL if unset and without a default. */
extern const char *setting_text(const Settings *settings, SettingId id);
extern bool setting_is_set(const Settings *settings, SettingId id);
extern const char *setting_name(SettingId id);

/* "name=value", for a message.  Not for secrets. */
extern char *setting_shown(const Settings *settings, SettingId id);

/* The names of the secrets that were lost on the way through a dump or a publication, or NULL. */
extern char *settings_missing_secrets(const Settings *settings);

/* What security.protocol asks for. */
extern bool settings_use_tls(const Settings *settings);
extern bool settings_use_sasl(const Settings *settings);

/* Whether any topic.creation.default.* is set. */
extern bool settings_create_topics(const Settings *settings);

/* The level of the codec that compression.type names. */
extern int settings_compression_level(const Settings *settings);

/*
 * A text setting as it is sent to others: in UTF-8, with ${file:...} and ${env:...} read afresh.  A
 * SASL setting that is unset is taken from sasl.jaas.config, so callers need not know of JAAS.
 *
 * The result is palloc'd.  It is NULL if the setting is unset, and then *error is left alone, or if
 * it cannot be resolved, and then *error says why and holds no secret.
 */
extern char *setting_resolve(const Settings *settings, SettingId id, char **error);

/* The SettingFunctions (see functions/call.h) that a setting names, in order; NIL if it names none.
 */
extern List *setting_functions(const Settings *settings, SettingId id);

/* A copy in the current memory context, which outlives the transaction. */
extern Settings *settings_copy(const Settings *settings);

/* A hash of the settings that take effect only when the relay connects again. */
extern uint64 settings_connection_hash(const Settings *settings);

#endif
