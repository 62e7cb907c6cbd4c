#include "postgres.h"

#include "common/hashfn.h"

#include "base/host.h"
#include "settings/definition.h"
#include "settings/functions/lookup.h"
#include "kafka/producer/producer.h"

int64
setting_int(const Settings *settings, SettingId id)
{
	host_assert(setting_definitions[id].kind == TAKES_INT ||
				setting_definitions[id].kind == TAKES_PERCENT);
	return settings->values[id]->number;
}

bool
setting_bool(const Settings *settings, SettingId id)
{
	host_assert(setting_definitions[id].kind == TAKES_BOOL);
	return settings->values[id]->number > 0;
}

int
setting_enum(const Settings *settings, SettingId id)
{
	host_assert(setting_definitions[id].kind == TAKES_ENUM);
	return (int) settings->values[id]->number;
}

const char *
setting_text(const Settings *settings, SettingId id)
{
	return settings->values[id]->text;
}

char *
setting_shown(const Settings *settings, SettingId id)
{
	host_assert(!setting_has(id, FLAG_SECRET));
	return psprintf("%s=%s", setting_name(id), setting_text(settings, id));
}

bool
setting_is_set(const Settings *settings, SettingId id)
{
	return settings->values[id]->is_set;
}

List *
setting_functions(const Settings *settings, SettingId id)
{
	host_assert(setting_definitions[id].function != FUNCTION_NONE);
	return settings->values[id]->functions;
}

char *
settings_missing_secrets(const Settings *settings)
{
	char *names = NULL;

	for (SettingId id = 0; id < SETTING_COUNT; id++)
		if (settings->values[id]->is_missing)
			names = psprintf("%s%s%s", names ? names : "", names ? ", " : "", setting_name(id));
	return names;
}

bool
settings_use_tls(const Settings *settings)
{
	SecurityProtocol protocol = setting_enum(settings, SETTING_SECURITY_PROTOCOL);

	return protocol == SECURITY_SSL || protocol == SECURITY_SASL_SSL;
}

bool
settings_use_sasl(const Settings *settings)
{
	SecurityProtocol protocol = setting_enum(settings, SETTING_SECURITY_PROTOCOL);

	return protocol == SECURITY_SASL_PLAINTEXT || protocol == SECURITY_SASL_SSL;
}

bool
settings_create_topics(const Settings *settings)
{
	return setting_is_set(settings, SETTING_TOPIC_CREATION_PARTITIONS) ||
		   setting_is_set(settings, SETTING_TOPIC_CREATION_REPLICATION_FACTOR) ||
		   setting_is_set(settings, SETTING_TOPIC_CREATION_CONFIG);
}

int
settings_compression_level(const Settings *settings)
{
	switch (setting_enum(settings, SETTING_COMPRESSION_TYPE))
	{
		case KAFKA_CODEC_GZIP:
			return (int) setting_int(settings, SETTING_COMPRESSION_GZIP_LEVEL);
		case KAFKA_CODEC_LZ4:
			return (int) setting_int(settings, SETTING_COMPRESSION_LZ4_LEVEL);
		case KAFKA_CODEC_ZSTD:
			return (int) setting_int(settings, SETTING_COMPRESSION_ZSTD_LEVEL);
		default:
			return 0;
	}
}

Settings *
settings_copy(const Settings *settings)
{
	Settings *copy = palloc(sizeof(Settings));
	SettingValue *values = palloc(SETTING_COUNT * sizeof(SettingValue));

	for (SettingId id = 0; id < SETTING_COUNT; id++)
	{
		SettingValue *value = &values[id];

		*value = *settings->values[id];
		if (value->text != NULL)
		{
			value->text = pstrdup(value->text);
			value->utf8 = pstrdup(value->utf8);
		}
		value->functions = copy_functions(value->functions);
		copy->values[id] = value;
	}
	return copy;
}

uint64
settings_connection_hash(const Settings *settings)
{
	uint64 hash = 0;

	for (SettingId id = 0; id < SETTING_COUNT; id++)
	{
		const char *text = setting_text(settings, id);

		if (text != NULL && setting_has(id, FLAG_RECONNECT))
			hash = hash_bytes_extended((const unsigned char *) text, (int) strlen(text), hash + id);
	}
	return hash;
}
