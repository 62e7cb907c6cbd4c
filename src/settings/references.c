/* The syntax is that of Kafka's config providers.  Nothing here raises an error or blocks. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "settings/import/login.h"
#include "settings/import/properties.h"
#include "settings/references.h"
#include "pg/small_file.h"

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *
find_reference(const char *text)
{
	for (const char *p = strstr(text, "${"); p != NULL; p = strstr(p + 2, "${"))
		if (starts_with(p, "${file:") || starts_with(p, "${directory:") || starts_with(p, "${env:"))
			return strchr(p, '}') != NULL ? p : NULL;
	return NULL;
}

bool
is_reference(const char *text)
{
	return find_reference(text) == text && strchr(text, '}')[1] == '\0';
}

static char *
read_file(const char *path, char **error)
{
	Bytes content;
	const char *problem = read_small_file(path, &content);

	if (problem == NULL)
		return pstrdup(content.data);
	*error = psprintf("could not read file \"%s\": %s", path, problem);
	return NULL;
}

static char *
read_property(const char *path, const char *key, char **error)
{
	char *text = read_file(path, error);

	if (text == NULL)
		return NULL;

	PropertiesReader reader = properties_reader(text);
	char *name;
	char *value;
	char *found = NULL;

	while (properties_next(&reader, &name, &value))
		if (strcmp(name, key) == 0)
			found = value;
	if (reader.error != NULL)
		*error =
			psprintf("line %d of file \"%s\" is malformed: %s", reader.line, path, reader.error);
	else if (found == NULL)
		*error = psprintf("file \"%s\" has no property \"%s\"", path, key);
	return reader.error == NULL ? found : NULL;
}

/* Takes the text between the braces, such as "env:NAME". */
static char *
look_up(char *reference, char **error)
{
	char *path = strchr(reference, ':') + 1;
	char *key = strchr(path, ':');

	if (starts_with(reference, "env:"))
	{
		char *value = getenv(path);

		if (value == NULL)
			*error = psprintf("the server's environment has no variable \"%s\"", path);
		return value;
	}
	if (key != NULL && starts_with(reference, "file:"))
	{
		*key = '\0';
		return read_property(path, key + 1, error);
	}
	if (key != NULL)
		*key = '/';

	char *text = read_file(path, error);

	return text != NULL ? trim_pasted(text) : NULL;
}

static char *
substitute(const char *text, char **error)
{
	StringInfoData result;
	const char *reference;

	initStringInfo(&result);
	while ((reference = find_reference(text)) != NULL)
	{
		const char *end = strchr(reference, '}');
		const char *value = look_up(pnstrdup(reference + 2, end - reference - 2), error);

		if (value == NULL)
			return NULL;
		appendBinaryStringInfo(&result, text, (int) (reference - text));
		appendStringInfoString(&result, value);
		text = end + 1;
	}
	appendStringInfoString(&result, text);
	return result.data;
}

/* If sasl.jaas.config is itself a reference, its options are known only once that is read. */
static const char *
resolve_from_jaas(const char *reference, SettingId id, char **error)
{
	const char *text = substitute(reference, error);

	if (text == NULL)
		return NULL;

	const JaasLogin *login = login_from_jaas(text);

	if (login->error != NULL)
		*error = psprintf("sasl.jaas.config is malformed: %s", login->error);
	return login->error == NULL ? login->values[id] : NULL;
}

static const char *
resolve(const Settings *settings, SettingId id, char **error)
{
	const SettingValue *value = settings->values[id];
	const char *jaas = settings->values[SETTING_SASL_JAAS_CONFIG]->utf8;

	if (value->is_missing || (!value->is_set && login_can_give(id) &&
							  settings->values[SETTING_SASL_JAAS_CONFIG]->is_missing))
	{
		*error = "the secret is missing; give it again with kproducer.configure()";
		return NULL;
	}
	if (!value->is_set && jaas != NULL && is_reference(jaas) && login_can_give(id))
	{
		const char *option = resolve_from_jaas(jaas, id, error);

		if (option != NULL || *error != NULL)
			return option;
	}
	if (value->utf8 == NULL || !setting_has(id, FLAG_REFERENCES))
		return value->utf8;
	return substitute(value->utf8, error);
}

char *
setting_resolve(const Settings *settings, SettingId id, char **error)
{
	/* The relay calls this at every connect, in a context that it may never reset. */
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer references", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	char *problem = NULL;
	const char *text = resolve(settings, id, &problem);

	MemoryContextSwitchTo(caller);

	char *result = text != NULL ? pstrdup(text) : NULL;

	if (problem != NULL)
		*error = psprintf("could not resolve %s: %s", setting_name(id), problem);
	MemoryContextDelete(scratch);
	return result;
}
