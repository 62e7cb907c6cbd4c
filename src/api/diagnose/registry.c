/* Asks the schema registry about each topic's subjects, as the relay would.  It registers nothing.
 */
#include "postgres.h"

#include "api/diagnose/diagnosis.h"
#include "connect/registry_lookup.h"
#include "serialize/schema/options.h"
#include "serialize/serializer.h"

#define STEP "registry"

/* The HTTP client ends a wait by its own time limits.  This is only an upper bound. */
#define MAX_WAIT_US 1000000

typedef struct RegistryCheck
{
	Diagnosis *diagnosis;
	RegistryToken token;
	unsigned url_number;
	bool is_down; /* so further questions would only wait for the same failure */
} RegistryCheck;

static unsigned
count_urls(const Settings *settings)
{
	const char *urls = setting_text(settings, SETTING_SCHEMA_REGISTRY_URL);
	unsigned count = 1;

	for (const char *c = urls != NULL ? urls : ""; *c != '\0'; c++)
		count += *c == ',';
	return count;
}

/* Tries each URL in turn, until one is not at fault. */
static SchemaLookup *
look_up(RegistryCheck *check, const SchemaLookup *question, const Settings *settings)
{
	SchemaLookup *lookup = palloc(sizeof(SchemaLookup));
	unsigned end = check->url_number + count_urls(settings);

	do
	{
		*lookup = *question;
		lookup->url_number = check->url_number;
		while (!schema_lookup_advance(lookup, settings, &check->token))
			wait_until(check->diagnosis, loop_now_us() + MAX_WAIT_US);
	} while (lookup->is_registry_at_fault && ++check->url_number < end);

	/* With no status, the login or the settings have failed, as they would for every topic. */
	check->is_down = lookup->is_registry_at_fault || (lookup->problem && lookup->status == 0);
	return lookup;
}

static void
check_subject(RegistryCheck *check, const char *topic, bool is_key)
{
	Diagnosis *diagnosis = check->diagnosis;
	const Settings *settings = topic_settings(diagnosis->producer, bytes_of_string(topic));
	SchemaOptions options = schema_options(settings, is_key);

	/* Under the other strategies, the subject depends on what is sent. */
	if (check->is_down || !is_registry_format(options.format) ||
		(options.id < 0 && options.strategy != SUBJECT_TOPIC_NAME))
		return;

	Schema wanted = {.format = options.format,
					 .definition = "",
					 .stored_form = options.from_registry ? STORED_SQL : STORED_ENCODED};
	const SchemaLookup *lookup = look_up(
		check, &(SchemaLookup){.topic = topic, .is_key = is_key, .stored = &wanted}, settings);

	if (lookup->problem == NULL)
		step_passed(diagnosis, STEP,
					lookup->is_latest ? psprintf("the latest schema of %s has id %d",
												 lookup->asked_about, lookup->id)
									  : psprintf("%s exists", lookup->asked_about));
	else if (lookup->status != HTTP_NOT_FOUND || lookup->answers > 0)
		step_failed(
			diagnosis, STEP, lookup->problem,
			"Check schema.registry.url, the registry's login, and the topic's serializers.");
	else if (setting_bool(settings, SETTING_AUTO_REGISTER_SCHEMAS))
		step_passed(diagnosis, STEP, psprintf("%s has no schema yet", lookup->asked_about));
	else
		step_failed(diagnosis, STEP, psprintf("the registry does not know %s", lookup->asked_about),
					"Have the schema registered, or check schema.registry.url and the topic's "
					"settings.");
}

void
diagnose_registry(Diagnosis *diagnosis, List *topics)
{
	RegistryCheck check = {.diagnosis = diagnosis, .token = {.link = diagnosis->link}};
	ListCell *cell;

	foreach (cell, topics)
	{
		check_subject(&check, lfirst(cell), true);
		check_subject(&check, lfirst(cell), false);
	}
}
