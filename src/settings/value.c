#include "postgres.h"

#include <math.h>

#include "common/string.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "kafka/producer/producer.h"
#include "settings/address.h"
#include "settings/functions/lookup.h"
#include "settings/import/login.h"
#include "settings/references.h"
#include "settings/value.h"
#include "base/topic_name.h"

#define MAX_SHOWN_BYTES 100

/* A mistyped value may hold a secret: another setting after "=", or a password before "@". */
static bool
may_be_shown(SettingId id, const char *text)
{
	return !setting_has(id, FLAG_SECRET) && strpbrk(text, "=@") == NULL;
}

void
invalid_value(SettingId id, const char *text, const char *detail, const char *hint)
{
	int length = pg_mbcliplen(text, (int) strlen(text), MAX_SHOWN_BYTES);

	if (hint == NULL && strstr(text, " #") != NULL)
		hint = "A comment must be on a line of its own.";
	else if (hint == NULL && (text[0] == '"' || text[0] == '\''))
		hint = "Values are written without quotes.";
	else if (hint == NULL)
		hint = psprintf("It takes %s.", describe_values(id));
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			may_be_shown(id, text)
				? errmsg("invalid value for setting \"%s\": \"%.*s%s\"", setting_name(id), length,
						 text, text[length] != '\0' ? "..." : "")
				: errmsg("invalid value for setting \"%s\"", setting_name(id)),
			detail != NULL ? errdetail_internal("%s", detail) : 0, errhint("%s", hint));
}

static char *
describe_choices(const SettingDefinition *definition)
{
	StringInfoData text;

	initStringInfo(&text);
	for (const struct config_enum_entry *choice = definition->choices; choice->name; choice++)
	{
		bool is_last = choice[1].name == NULL && definition->function == FUNCTION_NONE;

		appendStringInfo(&text, "%s%s", text.len == 0 ? "" : is_last ? " or " : ", ", choice->name);
	}
	if (definition->function != FUNCTION_NONE)
		appendStringInfoString(&text, " or a SQL function");
	return text.data;
}

static char *
describe_range(const SettingDefinition *definition)
{
	char *range = psprintf("a whole number from " INT64_FORMAT, definition->min);

	if (definition->max <= INT32_MAX)
		range = psprintf("%s to " INT64_FORMAT, range, definition->max);
	return definition->minus_one != NULL ? psprintf("%s, or %s", range, definition->minus_one)
										 : range;
}

char *
describe_values(SettingId id)
{
	const SettingDefinition *definition = &setting_definitions[id];

	switch (definition->kind)
	{
		case TAKES_BOOL:
			return "true or false";
		case TAKES_INT:
			return describe_range(definition);
		case TAKES_PERCENT:
			return psprintf("a number from %g to %g", (double) definition->min / 100,
							(double) definition->max / 100);
		case TAKES_ENUM:
			return describe_choices(definition);
		case TAKES_SET:
			return psprintf("a list of %s", describe_choices(definition));
		case TAKES_TOPIC:
			return "a topic name";
		case TAKES_SERVERS:
			return "a list of host:port";
		case TAKES_URL:
			return "a URL";
		case TAKES_URLS:
			return "a list of URLs";
		case TAKES_JAAS:
			return "a login module, required, options and a semicolon";
		case TAKES_FUNCTIONS:
			return "a list of SQL functions";
		case TAKES_DOCUMENT:
			return "text";
		case TAKES_TEXT:
			break;
	}
	return definition->max > 0 ? psprintf("a line of up to " INT64_FORMAT " bytes", definition->max)
							   : "a line of text";
}

static bool
same_word(const char *a, const char *b)
{
	for (;; a++, b++)
	{
		a += strspn(a, "-_");
		b += strspn(b, "-_");
		if (pg_ascii_tolower(*a) != pg_ascii_tolower(*b))
			return false;
		if (*a == '\0')
			return true;
	}
}

const struct config_enum_entry *
find_choice(SettingId id, const char *text)
{
	const struct config_enum_entry *choices = setting_definitions[id].choices;

	for (int i = 0; choices != NULL && choices[i].name != NULL; i++)
		if (same_word(choices[i].name, text))
			return &choices[i];
	return NULL;
}

static bool
parse_whole_number(const SettingDefinition *definition, SettingValue *value)
{
	const char *word = definition->minus_one;

	if (word != NULL && (pg_strcasecmp(value->text, word) == 0 || strcmp(value->text, "-1") == 0))
	{
		value->number = -1;
		value->text = word;
		return true;
	}

	char *end;

	errno = 0;
	value->number = strtoll(value->text, &end, 10);

	bool is_number = errno == 0 && end != value->text && *end == '\0';

	value->text = psprintf(INT64_FORMAT, value->number);
	return is_number && value->number >= definition->min && value->number <= definition->max;
}

static bool
parse_percent(const SettingDefinition *definition, SettingValue *value)
{
	char *end;
	double percent = round(100 * strtod(value->text, &end));

	if (*end != '\0' ||
		!(percent >= (double) definition->min && percent <= (double) definition->max))
		return false;
	value->number = (int64) percent;
	value->text = psprintf("%g", percent / 100);
	return true;
}

static bool
parse_boolean(SettingValue *value)
{
	bool truth = false;
	bool ok = parse_bool(value->text, &truth);

	value->number = truth;
	value->text = truth ? "true" : "false";
	return ok;
}

static bool
parse_enum(SettingId id, SettingValue *value, List *owners)
{
	const struct config_enum_entry *choice = find_choice(id, value->text);
	FunctionRole role = setting_definitions[id].function;

	if (choice != NULL)
	{
		value->number = choice->val;
		value->text = choice->name;
		return true;
	}
	if (role == FUNCTION_NONE)
		return false;

	/* Where a partitioner function returns no hash, the default partitioner places the record. */
	value->number = role == FUNCTION_SERIALIZER ? SERIALIZER_FUNCTION : KAFKA_PARTITIONER_MURMUR2;
	value->functions = parse_functions(id, value->text, owners);
	return list_length(value->functions) == 1;
}

static bool
parse_set(SettingId id, SettingValue *value)
{
	const struct config_enum_entry *choice;
	char *rest = pstrdup(value->text);
	const char *word;

	while ((word = strtok_r(rest, ", ", &rest)) != NULL)
	{
		if ((choice = find_choice(id, word)) == NULL)
			return false;
		value->number |= choice->val;
	}
	value->text = "";
	for (choice = setting_definitions[id].choices; choice->name != NULL; choice++)
		if ((value->number & choice->val) != 0)
			value->text = psprintf("%s%s%s", value->text, *value->text ? "," : "", choice->name);
	return value->number != 0;
}

static void
check_jaas(SettingId id, const char *text)
{
	const char *error = is_reference(text) ? NULL : login_from_jaas(text)->error;

	if (error != NULL)
		invalid_value(id, text, error,
					  "Write it like org.apache.kafka.common.security.plain.PlainLoginModule "
					  "required username=\"...\" password=\"...\"; on one line, or end each line "
					  "but the last with a backslash.");
}

static bool
parse_by_kind(SettingId id, SettingValue *value, List *owners)
{
	const SettingDefinition *definition = &setting_definitions[id];
	const char *problem;

	switch (definition->kind)
	{
		case TAKES_BOOL:
			return parse_boolean(value);
		case TAKES_INT:
			return parse_whole_number(definition, value);
		case TAKES_PERCENT:
			return parse_percent(definition, value);
		case TAKES_ENUM:
			return parse_enum(id, value, owners);
		case TAKES_SET:
			return parse_set(id, value);
		case TAKES_TEXT:
			return strpbrk(value->text, "\r\n") == NULL &&
				   (definition->max == 0 || (int64) strlen(value->text) <= definition->max);
		case TAKES_DOCUMENT:
			break;
		case TAKES_TOPIC:
			problem = topic_name_problem(bytes_of_string(value->text));
			if (problem != NULL)
				invalid_value(id, value->text, problem, NULL);
			break;
		case TAKES_SERVERS:
			if (find_reference(value->text) == NULL)
				value->text = parse_servers(id, value->text);
			break;
		case TAKES_URL:
		case TAKES_URLS:
			value->text = parse_urls(id, value->text);
			break;
		case TAKES_JAAS:
			check_jaas(id, value->text);
			break;
		case TAKES_FUNCTIONS:
			value->functions = parse_functions(id, value->text, owners);
			break;
	}
	return true;
}

SettingValue *
parse_value(SettingId id, const char *text, List *owners)
{
	SettingValue *value = palloc0(sizeof(SettingValue));

	if (!setting_has(id, FLAG_REFERENCES) && setting_definitions[id].kind != TAKES_DOCUMENT &&
		find_reference(text) != NULL)
		invalid_value(
			id, text,
			"Only credentials and bootstrap.servers can refer to a file or to the environment.",
			NULL);
	value->text = pstrdup(text);
	value->is_set = true;
	if (!parse_by_kind(id, value, owners))
		invalid_value(id, text, NULL, NULL);
	value->utf8 = pg_is_ascii(value->text)
					  ? value->text
					  : pg_server_to_any(value->text, (int) strlen(value->text), PG_UTF8);
	return value;
}
