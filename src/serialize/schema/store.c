/*
 * kproducer.schemas, from which the relay learns what a message's fingerprint stands for.
 *
 * Senders must not wait for each other here, or fail to serialize.  So they read with SnapshotSelf,
 * which takes no predicate lock, and the primary key includes a random column.  Two senders that
 * meet a new schema at the same time both store it, which does no harm.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "pg/rows.h"
#include "serialize/schema/schema.h"
#include "serialize/types.h"

enum
{
	COLUMN_FINGERPRINT,
	COLUMN_COPY,
	COLUMN_FORMAT,
	COLUMN_RECORD_NAME,
	COLUMN_DEFINITION,
	COLUMN_FIELD_NUMBERS,
	COLUMN_STORED_AT,
	COLUMN_REFERENCES,
	COLUMN_STORED_FORM,
	COLUMN_VERSION
};

#define FIELD_NUMBER_PARTS 5

static const char *const stored_form_names[] = {
	[STORED_BYTEA] = "bytea", [STORED_TEXT] = "text", [STORED_JSON] = "json", [STORED_SQL] = "sql"};

const char *
schema_format_name(SerializerKind format)
{
	if (format == SERIALIZER_AVRO)
		return "AVRO";
	return format == SERIALIZER_PROTOBUF ? "PROTOBUF" : "JSON";
}

/* Leaves a copy of the row in the scan. */
static bool
find_schema(RowScan *scan, Relation table, int64 fingerprint)
{
	rows_begin(scan, table, "pkey", ForwardScanDirection, SnapshotSelf,
			   EQ(COLUMN_FINGERPRINT, Int64GetDatum(fingerprint)));
	return rows_first(scan);
}

static ArrayType *
array_of_field_numbers(List *fields)
{
	int dims[] = {list_length(fields), FIELD_NUMBER_PARTS};
	Datum *parts = palloc(sizeof(Datum) * dims[0] * dims[1]);
	Datum *next = parts;
	ListCell *cell;

	foreach (cell, fields)
	{
		FieldNumber *field = lfirst(cell);

		*next++ = CStringGetTextDatum(field->message);
		*next++ = CStringGetTextDatum(field->name);
		*next++ = CStringGetTextDatum(psprintf("%d", field->number));
		*next++ = CStringGetTextDatum(field->origin);
		*next++ = CStringGetTextDatum(psprintf("%d", field->column));
	}
	return construct_md_array(parts, NULL, 2, dims, (int[]){1, 1}, TEXTOID, -1, false,
							  TYPALIGN_INT);
}

static List *
field_numbers_of_array(Datum array)
{
	List *fields = NIL;
	Datum *parts;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &parts, NULL,
					  &count);
	for (; count >= FIELD_NUMBER_PARTS; count -= FIELD_NUMBER_PARTS, parts += FIELD_NUMBER_PARTS)
	{
		FieldNumber *field = palloc(sizeof(FieldNumber));

		*field = (FieldNumber){TextDatumGetCString(parts[0]), TextDatumGetCString(parts[1]),
							   pg_strtoint32(TextDatumGetCString(parts[2])),
							   TextDatumGetCString(parts[3]),
							   pg_strtoint32(TextDatumGetCString(parts[4]))};
		fields = lappend(fields, field);
	}
	return fields;
}

static uint64
hash_string(const char *string, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) string, (int) strlen(string), seed);
}

static int64
fingerprint_of(const Schema *schema)
{
	uint64 hash =
		hash_string(schema->definition, hash_string(schema_format_name(schema->format), 0));
	ListCell *cell;

	foreach (cell, schema->field_numbers)
	{
		FieldNumber *field = lfirst(cell);

		hash = hash_string(field->origin, hash + field->column);
	}
	if (schema->references != NULL)
		hash = hash_string(schema->references, hash);
	if (schema->stored_form != STORED_ENCODED)
		hash = hash_string(schema->record_name != NULL ? schema->record_name : "",
						   hash + schema->stored_form);
	return hash != 0 ? (int64) hash : 1;
}

static void
insert_schema(Relation table, const Schema *schema)
{
	Row row = {.nulls[COLUMN_FIELD_NUMBERS] = schema->field_numbers == NIL};

	row.values[COLUMN_FINGERPRINT] = Int64GetDatum(schema->fingerprint);
	row.values[COLUMN_COPY] = DirectFunctionCall1(gen_random_uuid, 0);
	row.values[COLUMN_FORMAT] = CStringGetTextDatum(schema_format_name(schema->format));
	row.values[COLUMN_DEFINITION] = CStringGetTextDatum(schema->definition);
	row.values[COLUMN_STORED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	row_set_text(&row, COLUMN_RECORD_NAME, schema->record_name);
	row_set_text(&row, COLUMN_REFERENCES, schema->references);
	row_set_text(&row, COLUMN_STORED_FORM, stored_form_names[schema->stored_form]);
	row_set_text(&row, COLUMN_VERSION, schema->by_old_rules ? NULL : KPRODUCER_VERSION);
	if (schema->field_numbers != NIL)
		row.values[COLUMN_FIELD_NUMBERS] =
			PointerGetDatum(array_of_field_numbers(schema->field_numbers));
	rows_insert(table, &row);
}

/* A row that SnapshotSelf sees is our own or committed. */
static TransactionId
own_or_frozen(TransactionId writer)
{
	return TransactionIdIsCurrentTransactionId(writer) ? writer : FrozenTransactionId;
}

void
schema_store(Schema *schema)
{
	if (likely(schema->stored_by == FrozenTransactionId) ||
		TransactionIdIsCurrentTransactionId(schema->stored_by))
		return;

	/* Nothing can be written here.  The message itself is about to be refused for that reason. */
	if (XactReadOnly || IsInParallelMode())
		return;

	schema->fingerprint = fingerprint_of(schema);

	Relation table = rows_open("schemas", RowExclusiveLock);
	RowScan scan;

	bool found = find_schema(&scan, table, schema->fingerprint);

	if (!found)
		insert_schema(table, schema);
	table_close(table, NoLock);

	TransactionId stored_by = own_or_frozen(found ? HeapTupleHeaderGetXmin(scan.tuple->t_data)
												  : GetCurrentTransactionId());
	TransactionId listed_by =
		schema->topic != NULL ? own_or_frozen(topic_history_add(schema)) : FrozenTransactionId;

	/* No subtransaction that is still live can be rolled back without the later ones. */
	schema->stored_by = TransactionIdFollows(listed_by, stored_by) ? listed_by : stored_by;
	host_assert(schema->fingerprint != 0); /* in a message, 0 means that it has no schema */
}

Schema *
schema_load(int64 fingerprint)
{
	Relation table = rows_open("schemas", AccessShareLock);
	Schema *schema = NULL;
	RowScan scan;

	if (find_schema(&scan, table, fingerprint))
	{
		char *format = TextDatumGetCString(scan.row.values[COLUMN_FORMAT]);
		char *stored_form = row_text(&scan.row, COLUMN_STORED_FORM);

		schema = palloc0(sizeof(Schema));
		schema->fingerprint = fingerprint;
		schema->definition = TextDatumGetCString(scan.row.values[COLUMN_DEFINITION]);
		schema->record_name = row_text(&scan.row, COLUMN_RECORD_NAME);
		schema->references = row_text(&scan.row, COLUMN_REFERENCES);
		for (StoredForm form = STORED_BYTEA; stored_form != NULL && form <= STORED_SQL; form++)
			if (strcmp(stored_form, stored_form_names[form]) == 0)
				schema->stored_form = form;
		for (SerializerKind kind = SERIALIZER_AVRO; kind <= SERIALIZER_JSON_SCHEMA; kind++)
			if (strcmp(format, schema_format_name(kind)) == 0)
				schema->format = kind;
	}
	table_close(table, AccessShareLock);
	return schema;
}

static bool
has_text(const Row *row, int column, const char *wanted)
{
	return wanted != NULL && !row->nulls[column] &&
		   bytes_equal(bytes_of_varlena(row->values[column]), bytes_of_string(wanted));
}

bool
schema_was_in_old_use(const char *definition, const char *record_name)
{
	Relation table = rows_open("schemas", AccessShareLock);
	bool found = false;
	RowScan scan;

	rows_begin_array(&scan, table, "pkey", ForwardScanDirection, SnapshotSelf, NULL, 0);
	while (!found && rows_next(&scan))
		found = scan.row.nulls[COLUMN_VERSION] &&
				(has_text(&scan.row, COLUMN_DEFINITION, definition) ||
				 has_text(&scan.row, COLUMN_RECORD_NAME, record_name));
	rows_end(&scan);
	table_close(table, AccessShareLock);
	return found;
}

typedef struct Version
{
	TimestampTz stored_at;
	List *fields;
} Version;

static int
newest_first(const ListCell *a, const ListCell *b)
{
	return timestamptz_cmp_internal(((Version *) lfirst(b))->stored_at,
									((Version *) lfirst(a))->stored_at);
}

List *
schema_field_history(const char *record_name)
{
	Relation table = rows_open("schemas", AccessShareLock);
	List *versions = NIL;
	List *history = NIL;
	ListCell *cell;
	RowScan scan;

	rows_begin_array(&scan, table, "pkey", ForwardScanDirection, SnapshotSelf, NULL, 0);
	while (rows_next(&scan))
	{
		if (scan.row.nulls[COLUMN_FIELD_NUMBERS] ||
			!has_text(&scan.row, COLUMN_RECORD_NAME, record_name))
			continue;

		Version *version = palloc(sizeof(Version));

		*version = (Version){DatumGetTimestampTz(scan.row.values[COLUMN_STORED_AT]),
							 field_numbers_of_array(scan.row.values[COLUMN_FIELD_NUMBERS])};
		versions = lappend(versions, version);
	}
	rows_end(&scan);
	table_close(table, AccessShareLock);

	list_sort(versions, newest_first);
	foreach (cell, versions)
		history = list_concat(history, ((Version *) lfirst(cell))->fields);
	return history;
}
