/* Choosing the schema for a SQL type on a topic. */
#include "postgres.h"

#include "funcapi.h"

#include "pg/catalog.h"
#include "serialize/schema/prepare.h"

static void
start_derivation(const SchemaEncoder *encoder, PreparedSchema *prepared,
				 const TopicHistory *history, bool by_old_rules)
{
	const ValueType *value = &prepared->for_type;

	prepared->schema = (Schema){.format = encoder->options.format, .by_old_rules = by_old_rules};
	prepared->derivation = (Derivation){
		.type = value->type,
		.typmod = value->typmod,
		.table = value->table,
		.default_name = default_record_name(bytes_of_string(encoder->topic), encoder->is_key),
		.in_milliseconds = encoder->in_milliseconds,
		.history = history,
		.schema = &prepared->schema,
	};
	prepared->key_row = NULL;
	if (value->key_column == NULL || by_old_rules)
		return;

	prepared->key_row = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(prepared->key_row, 1, value->key_column, value->type->oid, value->typmod, 0);
	prepared->derivation.type = sql_type(RECORDOID);
	prepared->derivation.typmod = BlessTupleDesc(prepared->key_row)->tdtypmod;
}

static void
derive(const SchemaEncoder *encoder, PreparedSchema *prepared, const TopicHistory *history,
	   bool by_old_rules)
{
	start_derivation(encoder, prepared, history, by_old_rules);
	if (encoder->options.format == SERIALIZER_AVRO)
		avro_derive(&prepared->derivation);
	else if (encoder->options.format == SERIALIZER_PROTOBUF)
		prepared->protobuf = protobuf_derive(&prepared->derivation);
	else
		json_schema_derive(&prepared->derivation);
}

/* Whether the topic's keys have had, or may have had, the old schema and not the new one. */
static bool
keeps_old_key(const SchemaEncoder *encoder, const TopicHistory *history, const char *old,
			  const char *new, bool is_captured)
{
	bool is_old_capture = false;
	ListCell *cell;

	foreach (cell, history->fingerprints)
	{
		const Schema *used = schema_load(*(int64 *) lfirst(cell));

		if (used == NULL)
			is_old_capture = true; /* an update or a restore has left this row */
		else if (strcmp(used->definition, old) == 0 || strcmp(used->definition, new) == 0)
			return strcmp(used->definition, old) == 0;
	}

	/* Version 0.1.0 did not record which topic a schema was for, so "int" may have been any's. */
	if (!schema_was_in_old_use(old, NULL))
		return false;
	if (is_old_capture || !is_captured || !encoder->values_are_derived)
		return true;

	/* A capture that had ended left no such row, but its value's schema is named after the topic.
	 */
	return schema_was_in_old_use(NULL, default_record_name(bytes_of_string(encoder->topic), false));
}

/*
 * A key's bytes begin with its schema's id, so another schema would move keys to other partitions.
 * Where version 0.1.0 derived a different one, a topic goes on with whichever it has used.
 */
static void
derive_key(const SchemaEncoder *encoder, PreparedSchema *prepared, const TopicHistory *history)
{
	derive(encoder, prepared, history, true);

	const char *old = prepared->schema.definition;

	derive(encoder, prepared, history, false);
	if (strcmp(old, prepared->schema.definition) == 0)
		return;
	if (keeps_old_key(encoder, history, old, prepared->schema.definition,
					  prepared->for_type.key_column != NULL))
		derive(encoder, prepared, history, true);
	prepared->schema.topic = encoder->topic;
}

static bool
prepare_derived(const SchemaEncoder *encoder, PreparedSchema *prepared, const TopicHistory *history,
				Failure *failure)
{
	/* Until ALTER EXTENSION UPDATE nothing can be recorded, so nothing may change. */
	if (!topic_history_is_kept())
		derive(encoder, prepared, history, true);
	else if (encoder->is_key)
		derive_key(encoder, prepared, history);
	else
		derive(encoder, prepared, history, false);

	if (encoder->options.format != SERIALIZER_AVRO)
		return true;
	if (!given_schema_read(&prepared->given, SERIALIZER_AVRO, prepared->schema.definition,
						   (AvroOptions){0}, failure))
		return false;
	prepared->schema.record_name = prepared->given.record_name;
	return true;
}

static bool
prepare_given(const SchemaEncoder *encoder, PreparedSchema *prepared, Failure *failure)
{
	const SchemaOptions *options = &encoder->options;

	if (!given_schema_read(&prepared->given, options->format, options->given,
						   (AvroOptions){.only_check = encoder->relay_encodes}, failure))
		return false;

	/* Version 0.1.0 sent a scalar key bare, whatever the JSON schema said, and keys must not move.
	 */
	if (encoder->is_key && prepared->given.json.only_property != NULL &&
		(!topic_history_is_kept() || schema_was_in_old_use(options->given, NULL)))
		prepared->given.json.only_property = NULL;
	prepared->schema.record_name = prepared->given.record_name;
	if (!options->from_registry)
	{
		prepared->schema.definition = options->given;
		prepared->schema.references = options->references;
	}
	return true;
}

/* The record's name chooses the subject, a union's branch or a .proto file's message. */
static bool
prepare_for_relay(const SchemaEncoder *encoder, PreparedSchema *prepared,
				  const TopicHistory *history, const TypedValue *value, Failure *failure)
{
	Derivation *derivation = &prepared->derivation;
	Schema *schema = &prepared->schema;
	bool is_new;

	extension_check_version();
	start_derivation(encoder, prepared, history, false);
	schema->definition = "";
	if (!choose_stored_form(schema->format, value, &schema->stored_form, failure) ||
		(encoder->options.given != NULL && !prepare_given(encoder, prepared, failure)))
		return false;
	if (schema->record_name == NULL && derivation->type->kind == KIND_ROW &&
		schema->format != SERIALIZER_PROTOBUF)
		schema->record_name =
			derive_row(derivation, derivation->type->base, derivation->typmod, &is_new)->name;
	return schema->record_name != NULL || encoder->options.id >= 0 ||
		   encoder->options.strategy == SUBJECT_TOPIC_NAME ||
		   fail(failure, ERRCODE_INVALID_PARAMETER_VALUE,
				"the subject name strategy needs a record's name: send a row, or set %s.schema",
				encoder->is_key ? "key" : "value");
}

bool
prepare_schema(const SchemaEncoder *encoder, PreparedSchema *prepared, const TypedValue *value,
			   Failure *failure)
{
	TopicHistory history = {NIL, NIL};
	bool has_history = topic_history_is_kept();

	prepared->schema.format = encoder->options.format;
	if (encoder->options.given != NULL && !encoder->relay_encodes)
		return prepare_given(encoder, prepared, failure);
	if (has_history)
		history = topic_history_load(encoder->topic, encoder->is_key);
	if (encoder->relay_encodes ? !prepare_for_relay(encoder, prepared, &history, value, failure)
							   : !prepare_derived(encoder, prepared, &history, failure))
		return false;
	prepared->derivation.history = NULL;
	prepared->schema.is_key = encoder->is_key;
	if (has_history && prepared->schema.record_names != NIL)
		prepared->schema.topic = encoder->topic;
	return true;
}
