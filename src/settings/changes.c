#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/formatting.h"

#include "pg/datum.h"
#include "settings/changes.h"
#include "settings/functions/lookup.h"
#include "settings/import/input.h"
#include "settings/import/login.h"
#include "settings/import/names.h"
#include "settings/references.h"
#include "settings/import/translate.h"
#include "settings/value.h"

/* The state while the properties of one call are read. */
typedef struct Reading
{
	Changes *changes;
	const char *compression_level; /* applied at the end, when the codec is known */
	bool iam_over_oauth;		   /* likewise, since it overrides sasl.mechanism */
	bool after_secret;			   /* the previous property was a secret */
} Reading;

static void
report_disagreement(const char *first, const char *second)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("settings \"%s\" and \"%s\" disagree", first, second),
			errdetail("They are two ways to give the same setting."),
			errhint("Remove one of them."));
}

static const char *
check_topic_config_name(const char *name)
{
	const char *config = name + strlen(TOPIC_CREATION_PREFIX);
	size_t length = strspn(config, "abcdefghijklmnopqrstuvwxyz0123456789._-");

	if (length == 0 || length > 200 || config[length] != '\0')
		ereport(
			ERROR, errcode(ERRCODE_INVALID_NAME),
			errmsg("invalid name of a topic's configuration after \"%s\"", TOPIC_CREATION_PREFIX),
			errhint("Write it like %scleanup.policy=compact.", TOPIC_CREATION_PREFIX));
	return name;
}

/* An empty value resets a setting, as a null does. */
static void
add_change(Changes *changes, SettingId id, const char *name, const char *text)
{
	StoredSetting *change = palloc(sizeof(StoredSetting));

	if (strcmp(changes->topic, NO_TOPIC) != 0 && !setting_has(id, FLAG_PER_TOPIC))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("setting \"%s\" cannot be set for one topic", name),
				errhint("Set it without a topic, or add a producer that has it."));
	*change = (StoredSetting){changes->topic, id, text != NULL && *text != '\0' ? text : NULL};
	change->name =
		id == SETTING_TOPIC_CREATION_CONFIG ? check_topic_config_name(name) : setting_name(id);
	if (change->text != NULL && setting_definitions[id].function != FUNCTION_NONE &&
		!find_choice(id, change->text))
		qualify_functions(change);
	if (change->text != NULL)
		change->text = parse_value(id, change->text, NIL)->text;

	if (id == SETTING_TOPIC_CREATION_CONFIG)
	{
		changes->topic_configs = lappend(changes->topic_configs, change);
		return;
	}
	if (changes->of[id] != NULL && !same_string(changes->of[id]->text, change->text))
	{
		if (strcmp(changes->given_as[id], name) != 0)
			report_disagreement(changes->given_as[id], name);
		ereport(NOTICE, errmsg("setting \"%s\" is given more than once; the last counts", name));
	}
	changes->of[id] = change;
	changes->given_as[id] = name;
}

static void
report_unknown(const Reading *reading, const Property *property, const char *name)
{
	const char *closest = closest_setting_name(name);
	int shown = pg_mbcliplen(property->name, (int) strcspn(property->name, "=: "), 100);

	/* The line may be the rest of a secret that spans lines, so the error must not quote it. */
	if (reading->after_secret && property->line > 0 && (closest == NULL || !strchr(name, '.')))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("unknown setting on line %d", property->line),
			errhint("If the line belongs to the secret above it, end each of the secret's lines "
					"but the last with a backslash."));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("unknown setting \"%.*s\"", shown, property->name),
			closest != NULL
				? errhint("Perhaps you meant \"%s\".", closest)
				: errhint("Write name=value, one to a line. kproducer.settings lists the names."));
}

/* Refuses several settings on one line, which would all become the value of the first. */
static void
check_stands_alone(SettingId id, const char *name, const char *value)
{
	if (id != NO_SETTING && (setting_definitions[id].kind == TAKES_DOCUMENT ||
							 setting_definitions[id].kind == TAKES_JAAS))
		return;
	for (const char *p = strpbrk(value, " \t\n,;"); p != NULL; p = strpbrk(p + 1, " \t\n,;"))
	{
		size_t length = strspn(p + 1, "abcdefghijklmnopqrstuvwxyz0123456789.");
		const char *after = p + 1 + length;

		if (length == 0 || after[strspn(after, " ")] != '=')
			continue;

		const char *other = pnstrdup(p + 1, length);

		if (find_setting(other) != NO_SETTING)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the value of setting \"%s\" runs on into \"%s\"", name, other),
					errhint("Put each setting on a line of its own. In SQL, \\n is a line break "
							"only in a string that begins with E."));
	}
}

/* As in Java, quotes and a # are part of the value.  Someone used to a shell may not expect that.
 */
static void
notice_literal_syntax(const char *name, const char *value)
{
	size_t length = strlen(value);

	if (length > 1 && strchr("\"'", value[0]) != NULL && value[length - 1] == value[0])
		ereport(NOTICE, errmsg("the quotes are part of the value of setting \"%s\"", name));
	else if (strstr(value, " #") != NULL)
		ereport(NOTICE,
				errmsg("the # and what follows are part of the value of setting \"%s\"", name));
}

/* The value is not quoted, since it may really be a secret that looks like this. */
static void
warn_of_unknown_provider(const char *name, const char *value)
{
	const char *start = strstr(value, "${");

	while (start != NULL && find_reference(start) == start)
		start = strstr(strchr(start, '}'), "${");
	if (start != NULL && strchr(start, '}') != NULL)
		ereport(WARNING, errmsg("setting \"%s\" has a ${...} that is taken literally", name),
				errhint("Only ${file:...}, ${directory:...} and ${env:...} are replaced."));
}

static bool
is_callback_handler(const char *name)
{
	return strcmp(name, "sasl.login.callback.handler.class") == 0 ||
		   strcmp(name, "sasl.client.callback.handler.class") == 0;
}

static void
read_property(Reading *reading, const Property *property)
{
	const char *name = asc_tolower(property->name, strlen(property->name));
	const char *value = property->value;
	SettingId id = find_setting(name);
	const IgnoredName *ignored = find_ignored_name(name);

	if (id == SETTING_TOPIC_CREATION_CONFIG && ignored != NULL)
		id = NO_SETTING;
	if (value != NULL && (id != NO_SETTING || ignored != NULL))
		check_stands_alone(id, name, value);
	if (id != NO_SETTING)
		add_change(reading->changes, id, name, value ? translate_value(id, name, value) : NULL);
	else if (strcmp(name, "compression.level") == 0)
		reading->compression_level = value != NULL && strcmp(value, "-1") != 0 ? value : "";
	else if (is_callback_handler(name))
		reading->iam_over_oauth |= value != NULL && check_callback_handler(name, value);
	else if (ignored != NULL)
		check_ignored_setting(ignored, name, value);
	else
		report_unknown(reading, property, name);

	if (id != NO_SETTING && setting_definitions[id].kind == TAKES_TEXT && value &&
		property->line > 0)
		notice_literal_syntax(name, value);
	if (id != NO_SETTING && setting_has(id, FLAG_REFERENCES) && value != NULL)
		warn_of_unknown_provider(name, value);
	if (id == SETTING_PARTITIONER && value != NULL && partitioner_ignores_keys(value))
		add_change(reading->changes, SETTING_PARTITIONER_IGNORE_KEYS, name, "true");
	reading->after_secret = id != NO_SETTING && setting_has(id, FLAG_SECRET);
}

/* librdkafka has one level for whichever codec is chosen. */
static void
add_compression_level(Changes *changes, const char *level)
{
	const StoredSetting *codec = changes->of[SETTING_COMPRESSION_TYPE];

	if (codec == NULL || codec->text == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("setting \"compression.level\" needs \"compression.type\" beside it"),
				errhint("Or set compression.gzip.level, compression.lz4.level or "
						"compression.zstd.level."));

	SettingId id = setting_by_name(psprintf("compression.%s.level", codec->text));

	if (id == NO_SETTING)
		ereport(NOTICE, errmsg("setting \"compression.level\" has no effect here"),
				errdetail("Codec %s has no levels.", codec->text));
	else
		add_change(changes, id, "compression.level",
				   id == SETTING_COMPRESSION_LZ4_LEVEL && strcmp(level, "0") == 0 ? "" : level);
}

static void
notice_ignored_options(List *names)
{
	StringInfo list = makeStringInfo();
	ListCell *cell;

	foreach (cell, names)
		appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", (char *) lfirst(cell));
	ereport(NOTICE, errmsg("some options in setting \"sasl.jaas.config\" have no effect here"),
			errdetail("They are %s.", list->data));
}

/* A new JAAS line replaces the credentials that were stored as separate settings. */
static void
add_jaas_resets(Changes *changes, const char *jaas)
{
	const JaasLogin *login = is_reference(jaas) ? NULL : login_from_jaas(jaas);

	if (login != NULL && login->ignored != NIL)
		notice_ignored_options(login->ignored);
	for (SettingId id = 0; id < SETTING_COUNT; id++)
	{
		bool gives = login != NULL ? login->values[id] != NULL
								   : id == SETTING_SASL_USERNAME || id == SETTING_SASL_PASSWORD;

		if (!gives || id == SETTING_SASL_MECHANISM)
			continue;
		if (changes->of[id] == NULL)
			add_change(changes, id, "sasl.jaas.config", NULL);
		else if (login != NULL && changes->of[id]->text != NULL &&
				 strcmp(changes->of[id]->text, login->values[id]) != 0)
			report_disagreement("sasl.jaas.config", changes->given_as[id]);
	}
}

Changes *
changes_from_properties(List *properties, const char *topic)
{
	Changes *changes = palloc0(sizeof(Changes));
	Reading reading = {.changes = changes};
	ListCell *cell;

	changes->topic = topic;
	foreach (cell, properties)
	{
		CHECK_FOR_INTERRUPTS();
		read_property(&reading, lfirst(cell));
	}
	if (reading.compression_level != NULL)
		add_compression_level(changes, reading.compression_level);
	if (reading.iam_over_oauth)
	{
		/* MSK takes both mechanisms on the same port, with the same credentials. */
		changes->of[SETTING_SASL_MECHANISM] = NULL;
		add_change(changes, SETTING_SASL_MECHANISM, "sasl.mechanism", "AWS_MSK_IAM");
	}

	const StoredSetting *jaas = changes->of[SETTING_SASL_JAAS_CONFIG];

	if (jaas != NULL && jaas->text != NULL)
		add_jaas_resets(changes, jaas->text);
	return changes;
}

void
changes_note_source_owner(Changes *changes)
{
	const StoredSetting *url = changes->of[SETTING_SOURCE_URL];
	SettingId id = SETTING_SOURCE_PASSWORD_REQUIRED;

	if (url != NULL && changes->of[id] == NULL)
		add_change(changes, id, setting_name(id), url->text && superuser() ? "false" : NULL);
}

void
changes_reset_the_rest(Changes *changes, List *stored)
{
	List *given = changes->topic_configs;
	ListCell *cell;

	/* The resets go first, so that those that are also given are stored again. */
	changes->topic_configs = NIL;
	foreach (cell, stored)
	{
		const StoredSetting *setting = lfirst(cell);

		if (changes->of[setting->id] == NULL)
			add_change(changes, setting->id, setting->name, NULL);
	}
	changes->topic_configs = list_concat(changes->topic_configs, given);
}

List *
apply_changes(List *stored, const Changes *changes)
{
	List *result = NIL;
	ListCell *cell;

	foreach (cell, stored)
		if (changes->of[((const StoredSetting *) lfirst(cell))->id] == NULL)
			result = lappend(result, lfirst(cell));
	for (SettingId id = 0; id < SETTING_COUNT; id++)
		if (changes->of[id] != NULL && changes->of[id]->text != NULL)
			result = lappend(result, changes->of[id]);
	return result;
}
