/*
 * Some settings must stay in proportion to others.  One that the user has not set is adjusted to
 * those that are set, so that a default never causes a conflict in check.c.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "base/host.h"
#include "settings/build.h"
#include "settings/functions/lookup.h"
#include "settings/import/login.h"
#include "settings/references.h"
#include "settings/tables.h"
#include "settings/value.h"
#include "kafka/producer/producer.h"

static const Settings *
default_settings(void)
{
	static const SettingValue nothing = {.number = -1};
	static Settings defaults;
	static bool ready = false;

	if (ready)
		return &defaults;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	for (SettingId id = 0; id < SETTING_COUNT; id++)
	{
		const char *text = setting_definitions[id].default_text;
		SettingValue *value = text != NULL ? parse_value(id, text, NIL) : NULL;

		if (value != NULL)
			value->is_set = false;
		defaults.values[id] = value != NULL ? value : &nothing;
	}
	MemoryContextSwitchTo(caller);
	ready = true;
	return &defaults;
}

static void
derive_text(Settings *settings, SettingId id, const char *text)
{
	if (setting_is_set(settings, id))
		return;

	SettingValue *value = parse_value(id, text, NIL);

	value->is_set = false;
	settings->values[id] = value;
}

static void
derive_number(Settings *settings, SettingId id, int64 number)
{
	host_assert(setting_has(id, FLAG_DERIVED));
	number = Max(setting_definitions[id].min, Min(number, setting_definitions[id].max));
	if (number != setting_int(settings, id))
		derive_text(settings, id, psprintf(INT64_FORMAT, number));
}

static void
at_least(Settings *settings, SettingId id, int64 low)
{
	derive_number(settings, id, Max(setting_int(settings, id), low));
}

static void
at_most(Settings *settings, SettingId id, int64 high)
{
	derive_number(settings, id, Min(setting_int(settings, id), high));
}

static void
keep_in_order(Settings *settings, SettingId first, SettingId max)
{
	at_least(settings, max, setting_int(settings, first));
	at_most(settings, first, setting_int(settings, max));
}

static void
derive_timeouts(Settings *settings)
{
	at_least(settings, SETTING_DELIVERY_TIMEOUT_MS,
			 2 * setting_int(settings, SETTING_REQUEST_TIMEOUT_MS));
	if (setting_enum(settings, SETTING_DELIVERY_GUARANTEE) == KAFKA_EXACTLY_ONCE)
		at_most(settings, SETTING_REQUEST_TIMEOUT_MS,
				setting_int(settings, SETTING_TRANSACTION_TIMEOUT_MS) / 3);
	at_most(settings, SETTING_REQUEST_TIMEOUT_MS,
			setting_int(settings, SETTING_DELIVERY_TIMEOUT_MS) / 2);

	keep_in_order(settings, SETTING_RETRY_BACKOFF_MS, SETTING_RETRY_BACKOFF_MAX_MS);
	keep_in_order(settings, SETTING_RECONNECT_BACKOFF_MS, SETTING_RECONNECT_BACKOFF_MAX_MS);
	keep_in_order(settings, SETTING_SOCKET_CONNECTION_SETUP_TIMEOUT_MS,
				  SETTING_SOCKET_CONNECTION_SETUP_TIMEOUT_MAX_MS);
	keep_in_order(settings, SETTING_SASL_LOGIN_RETRY_BACKOFF_MS,
				  SETTING_SASL_LOGIN_RETRY_BACKOFF_MAX_MS);
}

static void
derive_sizes(Settings *settings)
{
	at_least(settings, SETTING_BUFFER_MEMORY,
			 4 * Max(setting_int(settings, SETTING_MAX_REQUEST_SIZE),
					 setting_int(settings, SETTING_BATCH_SIZE)));
	at_most(settings, SETTING_BATCH_SIZE,
			Min(setting_int(settings, SETTING_MAX_REQUEST_SIZE),
				setting_int(settings, SETTING_BUFFER_MEMORY) / 4));
}

static void
derive_login(Settings *settings)
{
	const char *jaas = settings->values[SETTING_SASL_JAAS_CONFIG]->utf8;

	if (jaas == NULL || *jaas == '\0' || is_reference(jaas))
		return;

	const JaasLogin *login = login_from_jaas(jaas);

	for (SettingId id = 0; id < SETTING_COUNT; id++)
	{
		const char *option = login->values[id];

		if (option != NULL)
			derive_text(settings, id, pg_any_to_server(option, (int) strlen(option), PG_UTF8));
	}
}

/* A topic's interceptors run after the producer's, which may be what keeps data private. */
static SettingValue *
add_interceptors(const SettingValue *inherited, SettingValue *own)
{
	List *functions = list_copy(inherited->functions);
	ListCell *cell;

	foreach (cell, own->functions)
		if (!has_function_named(inherited->functions, setting_function_name(lfirst(cell))))
			functions = lappend(functions, lfirst(cell));
	own->functions = functions;
	return own;
}

/* Adds a line to those of the earlier configurations, in place of any that has the same name. */
static SettingValue *
add_topic_config(const SettingValue *earlier, const char *name, SettingValue *own)
{
	const char *start = psprintf("%s=", name + strlen(TOPIC_CREATION_PREFIX));
	const char *lines = psprintf("\n%s", earlier->utf8 != NULL ? earlier->utf8 : "");
	const char *old = strstr(lines, psprintf("\n%s", start));

	if (old != NULL)
		lines = psprintf("%.*s%s", (int) (old - lines), lines, strchr(old + 1, '\n'));
	own->text = own->utf8 = psprintf("%s%s%s\n", lines + 1, start, own->utf8);
	return own;
}

static const SettingValue *
value_of(const StoredSetting *setting, const SettingValue *inherited)
{
	static const SettingValue missing = {"", "", .is_set = true, .is_missing = true};

	host_assert(!setting->is_missing || setting_has(setting->id, FLAG_SECRET));
	if (setting->is_missing)
		return &missing;

	SettingValue *value = parse_value(setting->id, setting->text, setting->owners);

	if (setting->id == SETTING_TOPIC_CREATION_CONFIG)
		return add_topic_config(inherited, setting->name, value);
	return setting_definitions[setting->id].kind == TAKES_FUNCTIONS
			   ? add_interceptors(inherited, value)
			   : value;
}

static Settings *
override(const Settings *base, List *stored)
{
	Settings *settings = palloc(sizeof(Settings));
	ListCell *cell;

	*settings = *base;
	foreach (cell, stored)
	{
		const StoredSetting *setting = lfirst(cell);

		settings->values[setting->id] = value_of(setting, settings->values[setting->id]);
	}

	const char *encoding = setting_text(settings, SETTING_SERIALIZER_ENCODING);

	if (setting_is_set(settings, SETTING_SERIALIZER_ENCODING))
	{
		derive_text(settings, SETTING_KEY_SERIALIZER_ENCODING, encoding);
		derive_text(settings, SETTING_VALUE_SERIALIZER_ENCODING, encoding);
	}
	return settings;
}

Settings *
build_producer_settings(List *stored)
{
	Settings *settings = override(default_settings(), stored);

	derive_timeouts(settings);
	derive_sizes(settings);
	derive_login(settings);

	/* It is the default in Java and librdkafka, so their files often leave it out. */
	if (setting_enum(settings, SETTING_SASL_MECHANISM) == MECHANISM_NONE &&
		setting_is_set(settings, SETTING_SASL_KERBEROS_KEYTAB))
		derive_text(settings, SETTING_SASL_MECHANISM, "GSSAPI");
	if (setting_enum(settings, SETTING_DELIVERY_GUARANTEE) == KAFKA_NO_GUARANTEE)
		derive_text(settings, SETTING_ENABLE_IDEMPOTENCE, "false");
	return settings;
}

Settings *
build_topic_settings(const Settings *producer, List *stored)
{
	return override(producer, stored);
}
