#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "pg/parse_json.h"
#include "settings/import/input.h"
#include "settings/import/properties.h"

#define MAX_INPUT_BYTES (1024 * 1024)

static void
check_size(size_t size)
{
	if (size > MAX_INPUT_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("settings of %zu bytes exceed the limit of %d", size, MAX_INPUT_BYTES));
}

static char *
to_utf8(const char *text)
{
	return pstrdup(pg_server_to_any(text, (int) strlen(text), PG_UTF8));
}

static char *
from_utf8(const char *text)
{
	return pg_any_to_server(text, (int) strlen(text), PG_UTF8);
}

static char *
trimmed(const char *text)
{
	return from_utf8(trim_pasted(to_utf8(text)));
}

static Property *
new_property(const char *name, const char *value, int line)
{
	Property *property = palloc(sizeof(Property));

	*property = (Property){name, value, line};
	return property;
}

static char *
text_of_scalar(const char *name, const JsonbValue *value)
{
	if (value->type == jbvString)
		return trimmed(pnstrdup(value->val.string.val, value->val.string.len));
	if (value->type == jbvNumeric)
		return numeric_normalize(value->val.numeric);
	if (value->type != jbvBool)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for setting \"%s\"", name),
				errdetail("It is not a string, a number, a boolean, a list of those, or null."),
				errhint("Names are written whole, as in {\"bootstrap.servers\": \"host:9092\"}."));
	return value->val.boolean ? "true" : "false";
}

static char *
text_of_value(const char *name, const JsonbValue *value)
{
	if (value->type == jbvNull)
		return NULL;
	if (value->type != jbvBinary)
		return text_of_scalar(name, value);

	JsonbContainer *container = value->val.binary.data;

	if (pg_strcasecmp(name, "key.schema") == 0 || pg_strcasecmp(name, "value.schema") == 0 ||
		pg_strcasecmp(name, "key.schema.references") == 0 ||
		pg_strcasecmp(name, "value.schema.references") == 0)
		return JsonbToCString(NULL, container, value->val.binary.len);
	if (!JsonContainerIsArray(container))
		return text_of_scalar(name, value);

	StringInfo list = makeStringInfo();

	for (uint32 i = 0; i < JsonContainerSize(container); i++)
		appendStringInfo(list, "%s%s", i > 0 ? "," : "",
						 text_of_scalar(name, getIthJsonbValueFromContainer(container, i)));
	return list->data;
}

List *
properties_of_jsonb(Jsonb *object)
{
	check_size(VARSIZE(object));
	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("settings in JSON must be an object"),
				errhint("Write them like {\"bootstrap.servers\": \"host:9092\"}."));

	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbIteratorToken token;
	JsonbValue value;
	List *properties = NIL;

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token != WJB_KEY)
			continue;

		const char *name = text_of_scalar(NULL, &value);

		JsonbIteratorNext(&iterator, &value, true);
		properties = lappend(properties, new_property(name, text_of_value(name, &value), 0));
	}
	return properties;
}

/* The server's own error would quote the text, secrets and all. */
static Jsonb *
parse_json(const char *text)
{
	JsonbValue root;

	if (!try_parse_json(bytes_of_string(text), &root))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("settings are not valid JSON"),
				errdetail("The place is not quoted here, because the text may hold secrets."),
				errhint("Look for single quotes, a missing or final comma, and line breaks or "
						"double quotes inside a string."));
	return JsonbValueToJsonb(&root);
}

List *
properties_of_text(const char *text)
{
	check_size(strlen(text));

	const char *content = trimmed(text);

	if (content[0] == '{')
		return properties_of_jsonb(parse_json(content));

	PropertiesReader reader = properties_reader(to_utf8(text));
	List *properties = NIL;
	char *name;
	char *value;

	while (properties_next(&reader, &name, &value))
		properties =
			lappend(properties, new_property(from_utf8(name), from_utf8(value), reader.line));
	if (reader.error != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("line %d of the settings is malformed", reader.line),
				errdetail_internal("%s", reader.error));
	if (properties == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("no settings are given"),
				errdetail("The text is empty, or all of it is a comment."));

	/* configure('linger.ms', '5') would otherwise reset linger.ms for a topic named "5". */
	if (strcmp(content, ((Property *) linitial(properties))->name) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("settings must have the form name=value"),
				errhint("Give name and value in the first argument, as in "
						"kproducer.configure('linger.ms=5'). The second argument is a topic."));
	return properties;
}
