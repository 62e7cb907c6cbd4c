/* The `options` of capture(). */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/builtins.h"

#include "capture/format.h"
#include "capture/options.h"
#include "serialize/text.h"

static const Option replicated = {OPTION_REPLICATED, "false", BOOLEAN_CHOICES};

List *
split_trimmed(const char *text, char separator)
{
	List *parts = NIL;

	for (const char *next = text; next != NULL;)
	{
		const char *start = next;
		const char *end = strchr(start, separator);

		next = end != NULL ? end + 1 : NULL;
		if (end == NULL)
			end = start + strlen(start);
		while (start < end && scanner_isspace(*start))
			start++;
		while (start < end && scanner_isspace(end[-1]))
			end--;
		parts = lappend(parts, pnstrdup(start, end - start));
	}
	return parts;
}

static const Option *
find_option(const Format *format, const char *name)
{
	StringInfo known = makeStringInfo();

	if (pg_strcasecmp(name, replicated.name) == 0)
		return &replicated;
	for (const Option *option = format->options; option != NULL && option->name != NULL; option++)
	{
		if (pg_strcasecmp(name, option->name) == 0)
			return option;
		appendStringInfo(known, "%s, ", option->name);
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("format \"%s\" has no option \"%s\"", format->name, name),
			errhint("Its options are: %s%s.", known->data, replicated.name));
}

/* In a connector's configuration, the router's properties follow "transforms.ALIAS.". */
static const char *
without_transform_prefix(const char *name)
{
	const char *prefix = "transforms.";
	const char *dot =
		strncmp(name, prefix, strlen(prefix)) == 0 ? strchr(name + strlen(prefix), '.') : NULL;

	return dot != NULL ? dot + 1 : name;
}

static const char *
checked_value(const Option *option, const JsonbValue *value)
{
	StringInfo text = makeStringInfo();
	ListCell *cell;

	if (value->type == jbvString)
		appendBinaryStringInfo(text, value->val.string.val, value->val.string.len);
	else if (value->type != jbvBinary)
		write_jsonb_value(text, value);
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" cannot be an array or an object", option->name));

	const char *given = linitial(split_trimmed(pnstrdup(text->data, text->len), '\1'));

	if (option->choices == NULL)
		return given;

	List *choices = split_trimmed(option->choices, ',');

	foreach (cell, choices)
		if (pg_strcasecmp(given, lfirst(cell)) == 0)
			return lfirst(cell);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", option->name, given),
			errhint("Its values are: %s.", option->choices));
}

static JsonbValue *
json_string(const char *string)
{
	JsonbValue *value = palloc(sizeof(JsonbValue));

	*value = (JsonbValue){jbvString, .val.string = {(int) strlen(string), pstrdup(string)}};
	return value;
}

void
option_set(Definition *definition, const char *name, const char *value)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	pushJsonbValue(&state, WJB_KEY, json_string(name));
	pushJsonbValue(&state, WJB_VALUE, json_string(value));

	Jsonb *pair = JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));

	definition->options = DatumGetJsonbP(DirectFunctionCall2(
		jsonb_concat, JsonbPGetDatum(definition->options), JsonbPGetDatum(pair)));
}

void
options_define(Definition *definition, Jsonb *given)
{
	definition->options = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum("{}")));
	if (given == NULL)
		return;
	if (!JB_ROOT_IS_OBJECT(given))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"));

	JsonbIterator *iterator = JsonbIteratorInit(&given->root);
	JsonbIteratorToken token;
	JsonbValue item;
	const Option *option = NULL;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			option = find_option(
				definition->format,
				without_transform_prefix(pnstrdup(item.val.string.val, item.val.string.len)));
		else if (token == WJB_VALUE && option != NULL && item.type != jbvNull)
			option_set(definition, option->name, checked_value(option, &item));
	}
}

const char *
option_text(const Definition *definition, const char *name)
{
	JsonbValue *value =
		getKeyJsonValueFromContainer(&definition->options->root, name, (int) strlen(name), NULL);

	if (value != NULL && value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	return find_option(definition->format, name)->default_value;
}

bool
option_is(const Definition *definition, const char *name, const char *value)
{
	const char *actual = option_text(definition, name);

	return actual != NULL && strcmp(actual, value) == 0;
}
