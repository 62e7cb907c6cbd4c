/* What the encoders need to know about SQL types and rows, cached in each backend. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "serialize/buffer.h"
#include "serialize/types.h"

typedef struct RowTypeKey
{
	Oid type;
	int32 typmod;
} RowTypeKey;

typedef struct RowType
{
	RowTypeKey key;
	uint64 identifier;			 /* the type cache's, which changes with the columns */
	const TypeCacheEntry *named; /* NULL for an anonymous row, which never changes */
	MemoryContext memory;
	RowShape *shape;
} RowType;

static MemoryContext type_memory;
static HTAB *types;
static HTAB *row_types;

static void
invalidate_types(Datum arg, int cache, uint32 hash)
{
	HASH_SEQ_STATUS scan;
	SqlType *type;

	hash_seq_init(&scan, types);
	while ((type = hash_seq_search(&scan)) != NULL)
		if (hash == 0 || type->hash == hash)
			type->valid = false;
}

static void
create_caches(void)
{
	int flags = HASH_ELEM | HASH_BLOBS | HASH_CONTEXT;

	type_memory =
		AllocSetContextCreate(CacheMemoryContext, "kproducer types", ALLOCSET_SMALL_SIZES);

	HASHCTL rows = {
		.keysize = sizeof(RowTypeKey), .entrysize = sizeof(RowType), .hcxt = type_memory};
	HASHCTL scalars = {.keysize = sizeof(Oid), .entrysize = sizeof(SqlType), .hcxt = type_memory};

	row_types = hash_create("kproducer row types", 16, &rows, flags);
	types = hash_create("kproducer types", 32, &scalars, flags);
	CacheRegisterSyscacheCallback(TYPEOID, invalidate_types, 0);
}

static TypeKind
kind_of(Oid base)
{
	static const struct
	{
		Oid oid;
		TypeKind kind;
	} known[] = {
		{TEXTOID, KIND_TEXT},
		{VARCHAROID, KIND_TEXT},
		{BPCHAROID, KIND_TEXT},
		{BYTEAOID, KIND_BYTEA},
		{JSONOID, KIND_JSON},
		{JSONBOID, KIND_JSONB},
		{BOOLOID, KIND_BOOL},
		{INT2OID, KIND_INT2},
		{INT4OID, KIND_INT4},
		{INT8OID, KIND_INT8},
		{FLOAT4OID, KIND_FLOAT4},
		{FLOAT8OID, KIND_FLOAT8},
		{NUMERICOID, KIND_NUMERIC},
		{MONEYOID, KIND_MONEY},
		{UUIDOID, KIND_UUID},
		{DATEOID, KIND_DATE},
		{TIMEOID, KIND_TIME},
		{TIMESTAMPOID, KIND_TIMESTAMP},
		{TIMESTAMPTZOID, KIND_TIMESTAMPTZ},
		{REGCLASSOID, KIND_OBJECT_NAME},
		{REGCOLLATIONOID, KIND_OBJECT_NAME},
		{REGCONFIGOID, KIND_OBJECT_NAME},
		{REGDICTIONARYOID, KIND_OBJECT_NAME},
		{REGNAMESPACEOID, KIND_OBJECT_NAME},
		{REGOPERATOROID, KIND_OBJECT_NAME},
		{REGOPEROID, KIND_OBJECT_NAME},
		{REGPROCEDUREOID, KIND_OBJECT_NAME},
		{REGPROCOID, KIND_OBJECT_NAME},
		{REGROLEOID, KIND_OBJECT_NAME},
		{REGTYPEOID, KIND_OBJECT_NAME},
	};

	for (size_t i = 0; i < lengthof(known); i++)
		if (known[i].oid == base)
			return known[i].kind;
	if (type_is_array(base))
		return KIND_ARRAY;
	return type_is_rowtype(base) ? KIND_ROW : KIND_OTHER;
}

/*
 * Whoever owns a type can give it a cast, which would run as whoever sends the value.  So only a C
 * function made for that very type counts, such as hstore's: it takes a superuser to create one.
 */
static Oid
trusted_json_cast(Oid base)
{
	Oid function = GetSysCacheOid2(CASTSOURCETARGET, Anum_pg_cast_castfunc, base, JSONOID);

	if (!OidIsValid(function))
		return InvalidOid;

	HeapTuple tuple = SearchSysCache1(PROCOID, function);

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;

	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);
	bool trusted =
		proc->prolang == ClanguageId && proc->pronargs == 1 && proc->proargtypes.values[0] == base;

	ReleaseSysCache(tuple);
	return trusted ? function : InvalidOid;
}

static FmgrInfo *
cached_function(FmgrInfo *previous, Oid function)
{
	if (!OidIsValid(function))
		return NULL;
	if (previous != NULL && previous->fn_oid == function)
		return previous;

	FmgrInfo *info = MemoryContextAlloc(type_memory, sizeof(FmgrInfo));

	fmgr_info_cxt(function, info, type_memory);
	return info;
}

static void
describe_type(SqlType *type)
{
	Oid output;
	bool is_varlena;

	type->hash = GetSysCacheHashValue1(TYPEOID, type->oid);
	type->base_typmod = -1;
	type->base = getBaseTypeAndTypmod(type->oid, &type->base_typmod);
	type->kind = kind_of(type->base);
	get_typlenbyvalalign(type->base, &type->len, &type->byval, &type->align);
	getTypeOutputInfo(type->base, &output, &is_varlena);
	type->output = cached_function(type->output, output);
	type->element = type->kind == KIND_ARRAY ? sql_type(get_element_type(type->base)) : NULL;
	type->json_cast = cached_function(
		type->json_cast, type->kind == KIND_OTHER ? trusted_json_cast(type->base) : InvalidOid);
	type->valid = true;
}

const SqlType *
sql_type(Oid oid)
{
	static SqlType *recent[64];
	SqlType **slot = &recent[oid % lengthof(recent)];
	bool found;

	if (likely(*slot != NULL && (*slot)->oid == oid && (*slot)->valid))
		return *slot;
	if (types == NULL)
		create_caches();

	SqlType *type = hash_search(types, &oid, HASH_ENTER, &found);

	if (!found)
		*type = (SqlType){.oid = oid};
	if (!type->valid)
		describe_type(type);
	*slot = type;
	return type;
}

static RowColumn
describe_column(TupleDesc desc, int index)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, index);
	const SqlType *type = sql_type(attribute->atttypid);
	StringInfoData label;

	initStringInfo(&label);
	escape_json(&label, NameStr(attribute->attname));
	appendStringInfoChar(&label, ':');

	RowColumn column = {
		.index = index,
		.name = NameStr(attribute->attname),
		.json_label = {pstrdup(label.data), label.len},
		.type = type,
		.typmod = attribute->atttypmod >= 0 ? attribute->atttypmod : type->base_typmod,
	};

	pfree(label.data);
	return column;
}

RowShape *
row_shape_create(TupleDesc desc, const AttrNumber *columns, int count)
{
	static uint64 last_serial;
	int candidates = columns != NULL ? count : desc->natts;
	RowShape *shape = palloc(offsetof(RowShape, columns) + candidates * sizeof(RowColumn));

	shape->desc = CreateTupleDescCopyConstr(desc);
	shape->serial = ++last_serial;
	shape->count = 0;
	for (int i = 0; i < candidates; i++)
	{
		int index = columns != NULL ? columns[i] - 1 : i;

		if (!TupleDescAttr(desc, index)->attisdropped)
			shape->columns[shape->count++] = describe_column(shape->desc, index);
	}
	return shape;
}

const RowShape *
row_shape_of_type(Oid type, int32 typmod)
{
	RowTypeKey key = {type, type == RECORDOID ? typmod : -1};
	static RowType *last;
	bool found;

	if (last != NULL && last->key.type == key.type && last->key.typmod == key.typmod &&
		last->identifier != 0 &&
		(last->named == NULL ||
		 (last->named->tupDesc != NULL && last->named->tupDesc_identifier == last->identifier)))
		return last->shape;
	if (types == NULL)
		create_caches();

	uint64 identifier = assign_record_type_identifier(key.type, key.typmod);
	RowType *entry = hash_search(row_types, &key, HASH_ENTER, &found);

	if (!found)
		*entry = (RowType){.key = key};
	if (type != RECORDOID && entry->named == NULL)
		entry->named = lookup_type_cache(type, 0);
	last = entry;
	if (entry->identifier == identifier)
		return entry->shape;

	entry->identifier = 0;
	if (entry->memory == NULL)
		entry->memory = AllocSetContextCreate(type_memory, "row type", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(entry->memory);

	TupleDesc desc = lookup_rowtype_tupdesc(key.type, key.typmod);
	MemoryContext caller = MemoryContextSwitchTo(entry->memory);

	entry->shape = row_shape_create(desc, NULL, 0);
	entry->identifier = identifier;
	MemoryContextSwitchTo(caller);
	ReleaseTupleDesc(desc);
	return entry->shape;
}

RowValues
row_of_datum(Datum composite)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(composite);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	RowValues row = {
		row_shape_of_type(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header))};
	int width = row.shape->desc->natts;

	row.values = palloc(width * (sizeof(Datum) + sizeof(bool)));
	row.nulls = (bool *) (row.values + width);
	heap_deform_tuple(&tuple, row.shape->desc, row.values, row.nulls);
	return row;
}

Elements
elements_of_datum(const SqlType *array_type, Datum datum)
{
	ArrayType *array = DatumGetArrayTypeP(datum);
	const SqlType *element = array_type->element;
	Elements elements = {.ndim = ARR_NDIM(array), .dims = ARR_DIMS(array)};

	deconstruct_array(array, ARR_ELEMTYPE(array), element->len, element->byval, element->align,
					  &elements.values, &elements.nulls, &elements.count);
	return elements;
}
