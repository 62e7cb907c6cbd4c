/* A capture as it applies to one table or partition, cached in each backend. */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/format.h"
#include "capture/masks.h"
#include "capture/rows.h"
#include "capture/state/faults.h"
#include "capture/triggers.h"

typedef struct EntryKey
{
	Oid relation;
	NameData trigger_name;
} EntryKey;

typedef struct Entry
{
	EntryKey key;
	Oid root;
	CapturedTable *table;
	MemoryContext memory;
	bool valid;
} Entry;

static HTAB *entries;
static HTAB *sent_by_table;
static Entry *latest;
static bool some_invalid;
static uint64 invalidations;

static void
invalidate_relation(Datum arg, Oid relation)
{
	HASH_SEQ_STATUS scan;
	Entry *entry;

	invalidations++;
	hash_seq_init(&scan, entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (!OidIsValid(relation) || entry->key.relation == relation || entry->root == relation)
		{
			entry->valid = false;
			some_invalid = true;
		}
}

static void
invalidate_all(Datum arg, int cache, uint32 hash)
{
	invalidate_relation(arg, InvalidOid);
}

static void
create_cache(void)
{
	sent_by_table = hash_create("kproducer captured changes", 16,
								&(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(SentSoFar)},
								HASH_ELEM | HASH_BLOBS);
	entries = hash_create("kproducer captured tables", 16,
						  &(HASHCTL){.keysize = sizeof(EntryKey), .entrysize = sizeof(Entry)},
						  HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(invalidate_relation, 0);

	/* Conditions name functions, and messages name schemas and the labels of enums. */
	CacheRegisterSyscacheCallback(PROCOID, invalidate_all, 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, invalidate_all, 0);
	CacheRegisterSyscacheCallback(ENUMOID, invalidate_all, 0);
}

/* A trigger further up the stack may still use an entry, so its memory lasts the transaction. */
static void
remove_invalid_entries(void)
{
	HASH_SEQ_STATUS scan;
	Entry *entry;

	hash_seq_init(&scan, entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (!entry->valid)
		{
			MemoryContextSetParent(entry->memory, TopTransactionContext);
			hash_search(entries, &entry->key, HASH_REMOVE, NULL);
		}
	latest = NULL;
	some_invalid = false;
}

RowShape *
shape_of_names(TupleDesc desc, List *names)
{
	AttrNumber *numbers = palloc(list_length(names) * sizeof(AttrNumber));
	int count = 0;
	int next = 0;
	ListCell *cell;

	/* Each search starts after the last match, since names mostly come in the table's order. */
	foreach (cell, names)
		for (int tried = 0; tried < desc->natts; tried++)
		{
			Form_pg_attribute attribute = TupleDescAttr(desc, next++ % desc->natts);

			if (is_stored_column(attribute) &&
				strcmp(NameStr(attribute->attname), lfirst(cell)) == 0)
			{
				numbers[count++] = attribute->attnum;
				break;
			}
		}
	return row_shape_create(desc, numbers, count);
}

/* In the captured table's order, so that the messages of all its partitions look alike. */
static List *
published_names(const Definition *definition)
{
	List *names = NIL;
	char *name;

	for (AttrNumber number = 1; (name = get_attname(definition->table, number, true)); number++)
		if (definition_publishes(definition, name))
			names = lappend(names, name);
	return names;
}

static void
relabel(RowShape *shape, List *labels)
{
	for (int i = 0; i < shape->count; i++)
	{
		StringInfo label = makeStringInfo();

		shape->columns[i].name = list_nth(labels, i);
		escape_json(label, shape->columns[i].name);
		appendStringInfoChar(label, ':');
		shape->columns[i].json_label = (Bytes){label->data, label->len};
	}
}

RowShape *
key_shape(const Definition *definition, TupleDesc desc)
{
	RowShape *key = shape_of_names(desc, definition->key_columns);

	if (key->count != list_length(definition->key_labels))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("captured table %s has lost a key column", table_sql_name(definition->table)),
			errhint("Call kproducer.alter_capture() with key_columns, or kproducer.uncapture()."));
	relabel(key, definition->key_labels);
	return key;
}

static TupleDesc
record_type(const RowShape *shape)
{
	TupleDesc record = CreateTemplateTupleDesc(shape->count);

	for (int i = 0; i < shape->count; i++)
	{
		const RowColumn *column = &shape->columns[i];
		Form_pg_attribute attribute = TupleDescAttr(shape->desc, column->index);

		TupleDescInitEntry(record, (AttrNumber) (i + 1), column->name, attribute->atttypid,
						   attribute->atttypmod, 0);
	}
	return BlessTupleDesc(record);
}

static SentSoFar *
sent_so_far_of(Oid table)
{
	bool found;
	SentSoFar *so_far = hash_search(sent_by_table, &table, HASH_ENTER, &found);

	if (!found)
		*so_far = (SentSoFar){.table = table};
	return so_far;
}

static CapturedTable *
describe(Relation relation, Definition *definition)
{
	TupleDesc desc = RelationGetDescr(relation);
	CapturedTable *table = palloc0(sizeof(CapturedTable));

	table->relation = RelationGetRelid(relation);
	table->definition = definition;
	table->topic = definition->topic != NULL ? bytes_of_string(definition->topic) : NULL_BYTES;
	table->masks = masks_prepare(definition, relation);
	table->sends_unchanged = !option_is_true(definition, OPTION_SKIP_UNCHANGED);
	table->key_is_lost = faults_of(definition->table, FAULT_KEY) != NIL;
	table->key = key_shape(definition, desc);
	table->value = shape_of_names(desc, published_names(definition));
	table->desc = table->value->desc;
	table->key_record = record_type(table->key);
	table->value_record = record_type(table->value);
	table->key_index = find_key_index(relation, table->key);
	table->so_far = sent_so_far_of(definition->table);
	if (definition->condition != NULL)
		table->condition = condition_compile(definition, relation);
	if (definition->format->prepare != NULL)
		table->format_state = definition->format->prepare(table, relation);
	return table;
}

static CapturedTable *
load(Relation relation, const char *trigger_name)
{
	List *definitions = definitions_over(RelationGetRelid(relation));
	ListCell *cell;

	foreach (cell, definitions)
		if (is_trigger_of(lfirst(cell), trigger_name))
			return describe(relation, lfirst(cell));
	return NULL;
}

static Entry *
add_entry(const EntryKey *key, Relation relation)
{
	uint64 invalidations_before = invalidations;
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "captured table", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	CapturedTable *table = load(relation, NameStr(key->trigger_name));
	bool found;

	MemoryContextSwitchTo(caller);
	if (table == NULL)
	{
		MemoryContextDelete(memory);
		return NULL;
	}

	Entry *entry = hash_search(entries, key, HASH_ENTER, &found);

	if (found)
		MemoryContextSetParent(entry->memory, TopTransactionContext);
	MemoryContextSetParent(memory, CacheMemoryContext);
	*entry = (Entry){*key, table->definition->table, table, memory,
					 .valid = invalidations == invalidations_before};
	some_invalid |= !entry->valid;
	return entry;
}

const CapturedTable *
captured_table(Relation relation, const char *trigger_name)
{
	if (unlikely(some_invalid))
		remove_invalid_entries();
	if (latest != NULL && latest->key.relation == RelationGetRelid(relation) &&
		strcmp(NameStr(latest->key.trigger_name), trigger_name) == 0)
		return latest->table;
	if (entries == NULL)
		create_cache();

	EntryKey key = {RelationGetRelid(relation)};

	strlcpy(NameStr(key.trigger_name), trigger_name, NAMEDATALEN);

	Entry *entry = hash_search(entries, &key, HASH_FIND, NULL);

	latest = entry != NULL ? entry : add_entry(&key, relation);
	return latest != NULL ? latest->table : NULL;
}

size_t
toasted_size(const CapturedTable *table, const Image *row, int index)
{
	if (row->nulls[index] || TupleDescAttr(table->desc, index)->attlen != -1 ||
		!VARATT_IS_EXTERNAL(DatumGetPointer(row->values[index])))
		return 0;
	return toast_raw_datum_size(row->values[index]);
}

static void
check_size(const CapturedTable *table, Image *row)
{
	size_t size = 0;

	for (int i = 0; i < table->value->count; i++)
		size += toasted_size(table, row, table->value->columns[i].index);
	if (size > MAX_ROW_SIZE)
		row->defect = psprintf("the row takes %zu bytes, and the limit is %zu", size, MAX_ROW_SIZE);
}

static void
mask_image(const CapturedTable *table, Image *row)
{
	ListCell *cell;

	foreach (cell, table->masks)
	{
		const Mask *mask = lfirst(cell);

		mask_value(mask, &row->values[mask->index], &row->nulls[mask->index]);
	}

	/* The condition saw the real values, and its error may quote one. */
	if (row->defect != NULL && condition_defect(table->condition) == NULL)
		row->defect = "the condition of the capture failed on this row";
}

Image
image_of_tuple(const CapturedTable *table, HeapTuple tuple)
{
	int width = table->desc->natts;
	Image image = {.values = palloc(width * (sizeof(Datum) + sizeof(bool)))};

	image.nulls = (bool *) (image.values + width);
	heap_deform_tuple(tuple, table->desc, image.values, image.nulls);
	image.published = table->condition == NULL ||
					  condition_holds(table->condition, image.values, image.nulls, &image.defect);
	if (unlikely(table->masks != NIL))
		mask_image(table, &image);
	if (HeapTupleHasExternal(tuple))
		check_size(table, &image);
	return image;
}

bool
same_values(const RowShape *a_shape, const Image *a, const RowShape *b_shape, const Image *b)
{
	host_assert(a_shape->count == b_shape->count);
	for (int i = 0; i < a_shape->count; i++)
	{
		const SqlType *type = a_shape->columns[i].type;
		int in_a = a_shape->columns[i].index;
		int in_b = b_shape->columns[i].index;

		if (a->nulls[in_a] != b->nulls[in_b])
			return false;

		/* The first test spares fetching a TOASTed value that an update left alone. */
		if (!a->nulls[in_a] &&
			!datumIsEqual(a->values[in_a], b->values[in_b], type->byval, type->len) &&
			!datum_image_eq(a->values[in_a], b->values[in_b], type->byval, type->len))
			return false;
	}
	return true;
}

bool
key_has_null(const CapturedTable *table, const Image *image)
{
	for (int i = 0; i < table->key->count; i++)
		if (image->nulls[table->key->columns[i].index])
			return true;
	return false;
}
