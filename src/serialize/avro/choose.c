/* Which type of an Avro schema a value is written as: a union's branch, or a key's one field. */
#include "postgres.h"

#include "serialize/avro/value.h"
#include "serialize/buffer.h"
#include "serialize/json_text.h"

/*
 * Nested unions of similar records can make the search for a fitting branch exponential.  So a
 * message may have only this many objects, rows and arrays that were tried on a branch in vain.
 */
#define MAX_FAILED_BRANCHES 100000

static int failed_branches;

static bool
fail_mismatch(const AvroType *avro, const AvroValue *value, Failure *failure)
{
	return fail(failure, ERRCODE_DATATYPE_MISMATCH, "%s does not fit Avro type %s",
				avro_value_shown(value), avro_type_name(avro));
}

/* Only rows and enums can have the name of a branch. */
static const char *
sql_type_name(const AvroValue *value)
{
	if (value->type == NULL || (value->type->kind != KIND_ROW && value->type->kind != KIND_OTHER))
		return NULL;
	return value->type->base != RECORDOID ? qualified_type_name(value->type->base) : NULL;
}

static void
rank_branches(const AvroType *avro, const AvroValue *value, const char *type_name, int8 *ranks)
{
	bool needs_match = avro->named_branches > 1;

	if (needs_match && type_name == NULL)
		type_name = sql_type_name(value);
	for (int i = 0; i < avro->count; i++)
	{
		AvroType *branch = avro->members[i].type;
		int fit = avro_fit(branch, value);

		if (needs_match && fit == AVRO_BEST_FIT && branch->name != NULL)
			fit += avro_branch_match(branch, value, type_name);
		ranks[i] = (int8) fit;
	}
}

/*
 * Takes the best-ranked branch that works.  If none does, the value may be in the tagged form of
 * Avro's JSON encoding.  Failing that too, the best branch's failure is reported.
 */
static bool
write_union(StringInfo out, const AvroType *avro, AvroValue value, const char *type_name,
			Failure *failure)
{
	int8 few_ranks[16];
	int8 *ranks = avro->count <= (int) lengthof(few_ranks) ? few_ranks : palloc(avro->count);
	int start = out->len;
	bool tried = false;
	Failure later;

	rank_branches(avro, &value, type_name, ranks);
	for (;;)
	{
		int best = -1;

		for (int i = 0; i < avro->count; i++)
			if (ranks[i] > (best < 0 ? 0 : ranks[best]))
				best = i;
		if (best < 0)
			break;
		buffer_put_zigzag(out, best);
		if (avro_write_fitting(out, avro->members[best].type, value, tried ? &later : failure))
			return true;
		out->len = start;
		ranks[best] = 0;
		tried = true;
		if (avro->members[best].type->kind >= AVRO_RECORD &&
			++failed_branches > MAX_FAILED_BRANCHES)
			return fail(failure, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
						"more than %d branches of unions were tried in vain", MAX_FAILED_BRANCHES);
	}

	AvroValue inner;
	int tagged = avro_tagged_branch(avro, &value, &inner);

	if (tagged < 0)
		return !tried && fail_mismatch(avro, &value, failure);
	buffer_put_zigzag(out, tagged);
	return avro_write_value(out, avro->members[tagged].type, inner, failure);
}

bool
avro_write_value(StringInfo out, AvroType *avro, AvroValue value, Failure *failure)
{
	if (value.type != NULL && !value.is_json &&
		(value.type->kind == KIND_JSON || value.type->kind == KIND_JSONB) &&
		!avro_open_document(avro, &value, failure))
		return false;

	AvroType *only_choice = avro;

	if (avro->kind == AVRO_UNION)
	{
		/* Most unions only make a type nullable, and leave nothing to rank. */
		if (avro->count != 2 || avro->members[0].type->kind != AVRO_NULL || value.container != NULL)
			return write_union(out, avro, value, NULL, failure);
		buffer_put_zigzag(out, value.type != NULL);
		only_choice = avro->members[value.type != NULL].type;
	}
	if (avro_fit(only_choice, &value) == 0)
		return fail_mismatch(avro, &value, failure);
	return avro_write_fitting(out, only_choice, value, failure);
}

static bool
can_take(const AvroType *avro, const AvroValue *value)
{
	if (avro->kind != AVRO_UNION)
		return avro_fit(avro, value) > 0;
	for (int i = 0; i < avro->count; i++)
		if (can_take(avro->members[i].type, value))
			return true;
	return false;
}

static bool
is_one_field_record(const AvroType *avro)
{
	return avro->kind == AVRO_RECORD && avro->count == 1;
}

static bool
write_message(StringInfo out, AvroType *avro, AvroValue value, const char *type_name, bool is_key,
			  Failure *failure)
{
	failed_branches = 0;
	if (avro->kind == AVRO_UNION && type_name != NULL)
		return write_union(out, avro, value, type_name, failure);

	/* A record is encoded as its fields and nothing more. */
	if (is_key && is_one_field_record(avro) && !can_take(avro, &value))
		return avro_write_value(out, avro->members->type, value, failure) ||
			   fail_in_field(failure, avro->members->name);
	return avro_write_value(out, avro, value, failure);
}

bool
avro_write(StringInfo out, AvroType *avro, const TypedValue *typed, bool is_key, Failure *failure)
{
	AvroValue value = {sql_type(typed->type), typed->datum};
	TypeKind kind = value.type->kind;

	/* A quoted literal or a driver's parameter arrives as text, whatever it holds. */
	bool is_document =
		kind == KIND_JSON || kind == KIND_JSONB || (kind == KIND_TEXT && !can_take(avro, &value));

	if (is_document && kind == KIND_TEXT && is_key && is_one_field_record(avro))
		is_document =
			typed->key_column == NULL && starts_json_object(bytes_of_varlena(value.datum));
	if (is_document && !avro_open_document(avro, &value, failure))
		return false;
	return write_message(out, avro, value, NULL, is_key, failure);
}

bool
avro_write_json(StringInfo out, AvroType *avro, const JsonbValue *json, const char *type_name,
				bool is_key, Failure *failure)
{
	return write_message(out, avro, avro_value_of_json(json), type_name, is_key, failure);
}
