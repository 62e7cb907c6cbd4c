/* kproducer.configure() */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "api/arguments.h"
#include "settings/build.h"
#include "settings/check.h"
#include "settings/guard.h"
#include "settings/import/input.h"
#include "settings/redact.h"
#include "pg/catalog.h"
#include "outbox/workers/control.h"
#include "serialize/schema/options.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static Producer *
new_producer(List *producers, const char *name)
{
	Producer *producer = palloc0(sizeof(Producer));
	size_t length = strlen(name);
	ListCell *cell;

	if (length == 0 || length >= NAMEDATALEN || strspn(name, NAME_CHARACTERS) != length)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid producer name \"%s\"", name),
				errhint("Use 1 to %d letters, digits, dots, hyphens and underscores.",
						NAMEDATALEN - 1));
	foreach (cell, producers)
		if (((Producer *) lfirst(cell))->number == producer->number)
			producer->number++;
	if (producer->number == MAX_PRODUCERS_PER_DATABASE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot add producer \"%s\"", name),
				errdetail("A database can have %d producers.", MAX_PRODUCERS_PER_DATABASE),
				errhint("Point one that is no longer needed at the new cluster."));
	producer->name = name;
	producer->identity = *DatumGetUUIDP(DirectFunctionCall1(gen_random_uuid, (Datum) 0));
	return producer;
}

/* Only the default producer may wait for its brokers, so that a mistyped name adds none. */
static void
check_has_brokers(const Producer *producer, const Settings *before, const Settings *after)
{
	if (!setting_is_set(after, SETTING_BOOTSTRAP_SERVERS) &&
		(setting_is_set(before, SETTING_BOOTSTRAP_SERVERS) ||
		 strcmp(producer->name, DEFAULT_PRODUCER) != 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("producer \"%s\" needs setting \"bootstrap.servers\"", producer->name),
				setting_is_set(before, SETTING_BOOTSTRAP_SERVERS)
					? errhint("To stop publishing, use kproducer.pause().")
					: errhint("There is no such producer yet. To add it, give bootstrap.servers."));
}

/* Two producers of one name would fence each other for ever. */
static void
check_transactional_id(const Producer *producer, const Settings *settings, List *producers)
{
	const char *chosen = setting_text(settings, SETTING_TRANSACTIONAL_ID);
	ListCell *cell;

	foreach (cell, chosen != NULL ? producers : NIL)
	{
		Producer *other = lfirst(cell);

		if (other == producer)
			continue;
		other->settings = build_producer_settings(tables_read_settings(other->number, NO_TOPIC));
		if (strcmp(producer_transactional_id(other), chosen) == 0)
			ereport(
				ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("transactional.id \"%s\" belongs to producer \"%s\"", chosen, other->name),
				errhint("Choose another, or leave it unset."));
	}
}

static void
check_topic(const Settings *settings, const char *topic)
{
	check_topic_settings(settings, topic);
	check_schema_settings(settings, topic);
}

static void
check_every_topic(const Producer *producer, const Settings *settings)
{
	List *stored = tables_read_settings(producer->number, NULL);
	List *of_topic = NIL;
	ListCell *cell;

	foreach (cell, stored)
	{
		const char *topic = ((StoredSetting *) lfirst(cell))->topic;
		const ListCell *next = lnext(stored, cell);

		of_topic = lappend(of_topic, lfirst(cell));
		if (next != NULL && strcmp(((StoredSetting *) lfirst(next))->topic, topic) == 0)
			continue;
		if (strcmp(topic, NO_TOPIC) != 0)
			check_topic(build_topic_settings(settings, of_topic), topic);
		of_topic = NIL;
	}
}

static void
check_changes(const Producer *producer, const Changes *changes, List *producers)
{
	List *own = tables_read_settings(producer->number, NO_TOPIC);
	const Settings *before = build_producer_settings(own);

	if (strcmp(changes->topic, NO_TOPIC) != 0)
	{
		List *overrides = tables_read_settings(producer->number, changes->topic);

		check_has_brokers(producer, before, before);
		check_topic(build_topic_settings(before, apply_changes(overrides, changes)),
					changes->topic);
		return;
	}

	const Settings *after = build_producer_settings(apply_changes(own, changes));

	check_has_brokers(producer, before, after);
	guard_changes(before, after, changes);
	check_producer_settings(after);
	check_transactional_id(producer, after, producers);
	check_topic(after, NO_TOPIC);
	check_every_topic(producer, after);
	notice_unused_settings(after, changes);
}

static void
store_changes(const char *name, Changes *changes, bool replace)
{
	ListCell *cell;

	tables_lock();
	tables_begin();

	List *producers = tables_read_producers();
	Producer *producer = producer_in_list(producers, name);
	bool is_new = producer == NULL;

	if (is_new)
		producer = new_producer(producers, name);
	if (replace)
		changes_reset_the_rest(changes, tables_read_settings(producer->number, changes->topic));
	check_changes(producer, changes, producers);
	if (is_new)
		tables_add_producer(producer);
	for (SettingId id = 0; id < SETTING_COUNT; id++)
		if (changes->of[id] != NULL)
			tables_write_setting(producer->number, changes->of[id]);
	foreach (cell, changes->topic_configs)
	{
		/* A name may come twice, so each write must see the one before it. */
		tables_write_setting(producer->number, lfirst(cell));
		CommandCounterIncrement();
		UpdateActiveSnapshotCommandId();
	}
	tables_end();
	tables_announce_change();
	CommandCounterIncrement();
	if (is_new)
		control_producer_created(producer->number);
}

static void
begin_configure(FunctionCallInfo fcinfo)
{
	redact_activity();
	require_preloaded();
	extension_check_version();
	PreventCommandIfReadOnly("kproducer.configure()");
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("settings must not be null"),
				errhint("To reset a setting, give it JSON's null: {\"linger.ms\": null}."));
}

/* The arguments are settings, topic and producer.  The longer form has replace after the first. */
static Datum
configure(FunctionCallInfo fcinfo, List *properties)
{
	int topic_number = PG_NARGS() - 2;
	int producer_number = PG_NARGS() - 1;
	const char *topic =
		PG_ARGISNULL(topic_number) ? NO_TOPIC : text_to_cstring(PG_GETARG_TEXT_PP(topic_number));
	const char *producer = PG_ARGISNULL(producer_number)
							   ? DEFAULT_PRODUCER
							   : text_to_cstring(PG_GETARG_TEXT_PP(producer_number));

	if (!PG_ARGISNULL(topic_number))
		check_topic_name(bytes_of_string(topic));
	if (topic_number > 1)
		require_argument(fcinfo, 1, "replace");

	Changes *changes = changes_from_properties(properties, topic);

	changes_note_source_owner(changes);
	store_changes(producer, changes, topic_number > 1 && PG_GETARG_BOOL(1));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(kproducer_configure_text);
Datum
kproducer_configure_text(PG_FUNCTION_ARGS)
{
	begin_configure(fcinfo);
	return configure(fcinfo, properties_of_text(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}

PG_FUNCTION_INFO_V1(kproducer_configure_jsonb);
Datum
kproducer_configure_jsonb(PG_FUNCTION_ARGS)
{
	begin_configure(fcinfo);
	return configure(fcinfo, properties_of_jsonb(PG_GETARG_JSONB_P(0)));
}
