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
	COLUMN_STORED_AT
};

#define FIELD_NUMBER_PARTS 5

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
	return hash != 0 ? (int64) hash : 1;
}

static void
insert_schema(Relation table, const Schema *schema)
{
	Row row = {.nulls = {[COLUMN_RECORD_NAME] = schema->record_name == NULL,
						 [COLUMN_FIELD_NUMBERS] = schema->field_numbers == NIL}};

	row.values[COLUMN_FINGERPRINT] = Int64GetDatum(schema->fingerprint);
	row.values[COLUMN_COPY] = DirectFunctionCall1(gen_random_uuid, 0);
	row.values[COLUMN_FORMAT] = CStringGetTextDatum(schema_format_name(schema->format));
	row.values[COLUMN_DEFINITION] = CStringGetTextDatum(schema->definition);
	row.values[COLUMN_STORED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	if (schema->record_name != NULL)
		row.values[COLUMN_RECORD_NAME] = CStringGetTextDatum(schema->record_name);
	if (schema->field_numbers != NIL)
		row.values[COLUMN_FIELD_NUMBERS] =
			PointerGetDatum(array_of_field_numbers(schema->field_numbers));
	rows_insert(table, &row);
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

	if (find_schema(&scan, table, schema->fingerprint))
	{
		TransactionId writer = HeapTupleHeaderGetXmin(scan.tuple->t_data);

		schema->stored_by =
			TransactionIdIsCurrentTransactionId(writer) ? writer : FrozenTransactionId;
	}
	else
	{
		insert_schema(table, schema);
		schema->stored_by = GetCurrentTransactionId();
	}
	table_close(table, NoLock);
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

		schema = palloc0(sizeof(Schema));
		schema->fingerprint = fingerprint;
		schema->definition = TextDatumGetCString(scan.row.values[COLUMN_DEFINITION]);
		if (!scan.row.nulls[COLUMN_RECORD_NAME])
			schema->record_name = TextDatumGetCString(scan.row.values[COLUMN_RECORD_NAME]);
		for (SerializerKind kind = SERIALIZER_AVRO; kind <= SERIALIZER_JSON_SCHEMA; kind++)
			if (strcmp(format, schema_format_name(kind)) == 0)
				schema->format = kind;
	}
	table_close(table, AccessShareLock);
	return schema;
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
		if (scan.row.nulls[COLUMN_FIELD_NUMBERS] || scan.row.nulls[COLUMN_RECORD_NAME] ||
			strcmp(TextDatumGetCString(scan.row.values[COLUMN_RECORD_NAME]), record_name) != 0)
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
