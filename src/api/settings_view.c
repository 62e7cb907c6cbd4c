/* The rows of kproducer.settings, and of the reference that docs/settings.md is made from. */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "settings/build.h"
#include "settings/import/names.h"
#include "settings/tables.h"
#include "settings/value.h"

#define MASK "********"
#define MISSING "(missing)"
#define MAX_COLUMNS 8

/* Takes a string, or NULL, for every column. */
static void
put_row(FunctionCallInfo fcinfo, const char *const *texts)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];

	for (int i = 0; i < result->setDesc->natts; i++)
	{
		nulls[i] = texts[i] == NULL;
		values[i] = nulls[i] ? (Datum) 0 : CStringGetTextDatum(texts[i]);
	}
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
put_setting(FunctionCallInfo fcinfo, const char *producer, const char *topic, const char *name,
			const char *value)
{
	SettingId id = setting_by_name(name);
	const SettingDefinition *definition = &setting_definitions[id];

	if (value != NULL && setting_has(id, FLAG_SECRET))
		value = *value != '\0' ? MASK : MISSING;
	put_row(fcinfo, (const char *[MAX_COLUMNS]){producer, topic, name, value,
												definition->default_text, definition->description});
}

static void
put_producer(FunctionCallInfo fcinfo, Producer *producer)
{
	ListCell *cell;

	producer->settings = build_producer_settings(tables_read_settings(producer->number, NO_TOPIC));
	for (SettingId id = 0; id < SETTING_COUNT; id++)
		if (id != SETTING_TOPIC_CREATION_CONFIG)
			put_setting(fcinfo, producer->name, NULL, setting_name(id),
						id == SETTING_TRANSACTIONAL_ID && !setting_is_set(producer->settings, id)
							? producer_transactional_id(producer)
							: setting_text(producer->settings, id));
	foreach (cell, tables_read_settings(producer->number, NULL))
	{
		const StoredSetting *setting = lfirst(cell);
		bool is_override = strcmp(setting->topic, NO_TOPIC) != 0;

		if (is_override || setting->id == SETTING_TOPIC_CREATION_CONFIG)
			put_setting(fcinfo, producer->name, is_override ? setting->topic : NULL, setting->name,
						setting->text);
	}
}

PG_FUNCTION_INFO_V1(kproducer_setting_rows);
Datum
kproducer_setting_rows(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	tables_begin();

	List *producers = tables_read_producers();

	foreach (cell, producers)
		put_producer(fcinfo, lfirst(cell));
	tables_end();
	for (SettingId id = 0; id < SETTING_COUNT && producers == NIL; id++)
		if (id != SETTING_TOPIC_CREATION_CONFIG)
			put_setting(fcinfo, DEFAULT_PRODUCER, NULL, setting_name(id),
						setting_definitions[id].default_text);
	return (Datum) 0;
}

static char *
remarks_on(SettingId id)
{
	StringInfo remarks = makeStringInfo();

	if (setting_has(id, FLAG_PER_TOPIC))
		appendStringInfoString(remarks, ", per topic");
	if (setting_has(id, FLAG_SECRET))
		appendStringInfoString(remarks, ", secret");
	if (setting_has(id, FLAG_REFERENCES))
		appendStringInfoString(remarks, ", may be a reference");
	if (setting_has(id, FLAG_SERVER_FILE))
		appendStringInfoString(remarks, ", server file");
	for (const SettingAlias *alias = setting_aliases; alias->name != NULL; alias++)
		if (alias->id == id)
			appendStringInfo(remarks, ", also %s", alias->name);
	return remarks->len > 0 ? remarks->data + 2 : NULL;
}

PG_FUNCTION_INFO_V1(kproducer_setting_reference);
Datum
kproducer_setting_reference(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	for (SettingId id = 0; id < SETTING_COUNT; id++)
	{
		const SettingDefinition *definition = &setting_definitions[id];

		put_row(fcinfo, (const char *[MAX_COLUMNS]){setting_section(id), definition->name,
													describe_values(id), definition->default_text,
													remarks_on(id), definition->description});
	}
	for (const IgnoredName *ignored = ignored_names; ignored->name != NULL; ignored++)
		put_row(fcinfo, (const char *[MAX_COLUMNS]){NULL, ignored->name, ignored->allowed, NULL,
													NULL, ignored->reason});
	return (Datum) 0;
}
