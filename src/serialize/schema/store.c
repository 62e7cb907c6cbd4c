/*
 * kproducer.schemas, from which the relay learns what a message's fingerprint stands for.
 *
 * Senders read it with SnapshotSelf, which takes no predicate lock, and each inserts under a key of
 * its own.  So none waits for another or fails to serialize, at the price of a few equal rows.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "pg/catalog.h"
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
	COLUMN_COUNT
};

#define FIELD_NUMBER_PARTS 5

typedef struct StoredRow
{
	Datum values[COLUMN_COUNT];
	bool nulls[COLUMN_COUNT];
} StoredRow;

const char *
schema_format_name(SerializerKind format)
{
	if (format == SERIALIZER_AVRO)
		return "AVRO";
	return format == SERIALIZER_PROTOBUF ? "PROTOBUF" : "JSON";
}

static Relation
open_schemas(LOCKMODE lock)
{
	Relation table = table_open(extension_relation("schemas"), lock);

	if (RelationGetDescr(table)->natts != COLUMN_COUNT)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("table kproducer.schemas does not have the expected columns"));
	return table;
}

static SysScanDesc
scan_fingerprint(Relation table, int64 fingerprint)
{
	ScanKeyData key;

	ScanKeyInit(&key, COLUMN_FINGERPRINT + 1, BTEqualStrategyNumber, F_INT8EQ,
				Int64GetDatum(fingerprint));
	return systable_beginscan(table, extension_relation("schemas_pkey"), true, SnapshotSelf, 1,
							  &key);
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
	StoredRow row = {.nulls = {[COLUMN_RECORD_NAME] = schema->record_name == NULL,
							   [COLUMN_FIELD_NUMBERS] = schema->field_numbers == NIL}};
	pg_uuid_t copy;

	if (!pg_strong_random(&copy, sizeof(copy)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values"));
	row.values[COLUMN_FINGERPRINT] = Int64GetDatum(schema->fingerprint);
	row.values[COLUMN_COPY] = UUIDPGetDatum(&copy);
	row.values[COLUMN_FORMAT] = CStringGetTextDatum(schema_format_name(schema->format));
	row.values[COLUMN_DEFINITION] = CStringGetTextDatum(schema->definition);
	row.values[COLUMN_STORED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	if (schema->record_name != NULL)
		row.values[COLUMN_RECORD_NAME] = CStringGetTextDatum(schema->record_name);
	if (schema->field_numbers != NIL)
		row.values[COLUMN_FIELD_NUMBERS] =
			PointerGetDatum(array_of_field_numbers(schema->field_numbers));
	CatalogTupleInsert(table, heap_form_tuple(RelationGetDescr(table), row.values, row.nulls));
}

void
schema_store(Schema *schema)
{
	if (likely(schema->stored_by == FrozenTransactionId) ||
		TransactionIdIsCurrentTransactionId(schema->stored_by))
		return;

	/* Staging refuses the message, and says why. */
	if (XactReadOnly || IsInParallelMode())
		return;

	schema->fingerprint = fingerprint_of(schema);

	Relation table = open_schemas(RowExclusiveLock);
	SysScanDesc scan = scan_fingerprint(table, schema->fingerprint);
	HeapTuple tuple = systable_getnext(scan);

	if (tuple == NULL)
	{
		insert_schema(table, schema);
		schema->stored_by = GetCurrentTransactionId();
	}
	else
	{
		TransactionId writer = HeapTupleHeaderGetXmin(tuple->t_data);

		schema->stored_by =
			TransactionIdIsCurrentTransactionId(writer) ? writer : FrozenTransactionId;
	}
	systable_endscan(scan);
	table_close(table, NoLock);
}

Schema *
schema_load(int64 fingerprint)
{
	Relation table = open_schemas(AccessShareLock);
	SysScanDesc scan = scan_fingerprint(table, fingerprint);
	HeapTuple tuple = systable_getnext(scan);
	Schema *schema = NULL;
	StoredRow row;

	if (tuple != NULL)
	{
		heap_deform_tuple(tuple, RelationGetDescr(table), row.values, row.nulls);

		char *format = TextDatumGetCString(row.values[COLUMN_FORMAT]);

		schema = palloc0(sizeof(Schema));
		schema->fingerprint = fingerprint;
		schema->definition = TextDatumGetCString(row.values[COLUMN_DEFINITION]);
		if (!row.nulls[COLUMN_RECORD_NAME])
			schema->record_name = TextDatumGetCString(row.values[COLUMN_RECORD_NAME]);
		for (SerializerKind kind = SERIALIZER_AVRO; kind <= SERIALIZER_JSON_SCHEMA; kind++)
			if (strcmp(format, schema_format_name(kind)) == 0)
				schema->format = kind;
	}
	systable_endscan(scan);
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
	Relation table = open_schemas(AccessShareLock);
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, SnapshotSelf, 0, NULL);
	List *versions = NIL;
	List *history = NIL;
	HeapTuple tuple;
	ListCell *cell;
	StoredRow row;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		heap_deform_tuple(tuple, RelationGetDescr(table), row.values, row.nulls);
		if (row.nulls[COLUMN_FIELD_NUMBERS] || row.nulls[COLUMN_RECORD_NAME] ||
			!bytes_equal(bytes_of_varlena(row.values[COLUMN_RECORD_NAME]),
						 bytes_of_string(record_name)))
			continue;

		Version *version = palloc(sizeof(Version));

		*version = (Version){DatumGetTimestampTz(row.values[COLUMN_STORED_AT]),
							 field_numbers_of_array(row.values[COLUMN_FIELD_NUMBERS])};
		versions = lappend(versions, version);
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);

	list_sort(versions, newest_first);
	foreach (cell, versions)
		history = list_concat(history, ((Version *) lfirst(cell))->fields);
	return history;
}
