/* Which encoding and schema Debezium gives each SQL type. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "capture/formats/debezium_types.h"

#define EMPTY "\"\""
#define MONEY_SCALE 2
#define MILLISECOND_DIGITS 3

static DebeziumType
described(Encoding encoding, const char *type, const char *detail, const char *zero)
{
	return (DebeziumType){encoding, .schema_type = type, .schema_detail = detail, .zero = zero};
}

static DebeziumType
string_type(const char *detail)
{
	return described(AS_STRING, TYPE("string"), detail, EMPTY);
}

static DebeziumType
binary_type(const Definition *definition, Encoding encoding)
{
	bool bytes = option_is(definition, "binary.handling.mode", "bytes");
	DebeziumType type = described(encoding, bytes ? TYPE("bytes") : TYPE("string"), "", EMPTY);

	type.hex = option_is(definition, "binary.handling.mode", "hex");
	return type;
}

/* A scale of -1 varies from value to value; a precision of 0 is not declared. */
static DebeziumType
decimal_type(const Definition *definition, int precision, int scale)
{
	if (option_is(definition, "decimal.handling.mode", "double"))
		return described(AS_DECIMAL_DOUBLE, TYPE("double"), "", "0.0");
	if (option_is(definition, "decimal.handling.mode", "string"))
		return described(AS_DECIMAL_STRING, TYPE("string"), "",
						 scale > 0 ? psprintf("\"0.%0*d\"", scale, 0) : "\"0\"");
	if (scale < 0)
		return described(
			AS_VARIABLE_DECIMAL,
			STRUCT(FIELD("int32", "false", "scale") "," FIELD("bytes", "false", "value")),
			NAMED("io.debezium.data.VariableScaleDecimal") ",\"doc\":\"Variable scaled decimal\"",
			"{\"scale\":0,\"value\":\"AA==\"}");

	DebeziumType type = described(
		AS_DECIMAL, TYPE("bytes"),
		psprintf(
			NAMED("org.apache.kafka.connect.data.Decimal") ",\"parameters\":{\"scale\":\"%d\"%s}",
			scale,
			precision > 0 ? psprintf(",\"connect.decimal.precision\":\"%d\"", precision) : ""),
		"\"AA==\"");

	type.scale = scale;
	return type;
}

static DebeziumType
numeric_type(const Definition *definition, int32 typmod)
{
	if (typmod < VARHDRSZ)
		return decimal_type(definition, 0, -1);

	/* The scale is the low 11 bits, signed. */
	int scale = (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;

	return decimal_type(definition, (typmod - VARHDRSZ) >> 16, Max(scale, 0));
}

static DebeziumType
temporal_type(const Definition *definition, Oid oid, int32 typmod)
{
	bool connect = option_is(definition, "time.precision.mode", "connect");
	bool millis = connect || (typmod >= 0 && typmod <= MILLISECOND_DIGITS);
	const char *family = connect ? "org.apache.kafka.connect.data" : "io.debezium.time";

	if (oid == DATEOID)
		return described(AS_DAYS, TYPE("int32"), psprintf(NAMED("%s.Date"), family), "0");
	if (oid == TIMESTAMPOID && millis)
		return described(AS_TIMESTAMP_MILLIS, TYPE("int64"),
						 psprintf(NAMED("%s.Timestamp"), family), "0");
	if (oid == TIMESTAMPOID)
		return described(AS_TIMESTAMP_MICROS, TYPE("int64"),
						 NAMED("io.debezium.time.MicroTimestamp"), "0");
	if (millis && !option_is(definition, "time.precision.mode", "adaptive_time_microseconds"))
		return described(AS_TIME_MILLIS, TYPE("int32"), psprintf(NAMED("%s.Time"), family), "0");
	return described(AS_TIME_MICROS, TYPE("int64"), NAMED("io.debezium.time.MicroTime"), "0");
}

static DebeziumType
zoned_timestamp_type(int32 typmod)
{
	DebeziumType type =
		described(AS_ZONED_TIMESTAMP, TYPE("string"), NAMED("io.debezium.time.ZonedTimestamp"),
				  "\"1970-01-01T00:00:00Z\"");

	type.scale = typmod >= 0 ? Min(typmod, MAX_TIMESTAMP_PRECISION) : MAX_TIMESTAMP_PRECISION;
	return type;
}

static DebeziumType
interval_type(const Definition *definition)
{
	if (option_is(definition, "interval.handling.mode", "string"))
		return described(AS_INTERVAL_STRING, TYPE("string"), NAMED("io.debezium.time.Interval"),
						 "\"P0Y0M0DT0H0M0S\"");
	return described(AS_INTERVAL_MICROS, TYPE("int64"), NAMED("io.debezium.time.MicroDuration"),
					 "0");
}

static DebeziumType
bits_type(int32 length)
{
	if (length == 1)
		return described(AS_BIT, TYPE("boolean"), "", "false");
	return described(AS_BITS, TYPE("bytes"),
					 psprintf(NAMED("io.debezium.data.Bits") ",\"parameters\":{\"length\":\"%d\"}",
							  length > 0 ? length : PG_INT32_MAX),
					 EMPTY);
}

static int
compare_labels(const ListCell *a, const ListCell *b)
{
	float4 first = ((Form_pg_enum) lfirst(a))->enumsortorder;
	float4 second = ((Form_pg_enum) lfirst(b))->enumsortorder;

	return (first > second) - (first < second);
}

static DebeziumType
enum_type(Oid oid)
{
	CatCList *rows = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(oid));
	StringInfo allowed = makeStringInfo();
	StringInfo quoted = makeStringInfo();
	List *labels = NIL;
	ListCell *cell;

	for (int i = 0; i < rows->n_members; i++)
		labels = lappend(labels, GETSTRUCT(&rows->members[i]->tuple));
	list_sort(labels, compare_labels);
	foreach (cell, labels)
		appendStringInfo(allowed, "%s%s", foreach_current_index(cell) > 0 ? "," : "",
						 NameStr(((Form_pg_enum) lfirst(cell))->enumlabel));
	ReleaseSysCacheList(rows);
	escape_json(quoted, allowed->data);
	return string_type(
		psprintf(NAMED("io.debezium.data.Enum") ",\"parameters\":{\"allowed\":%s}", quoted->data));
}

/* An extension's type is recognized by its output function, since the type may be renamed. */
static DebeziumType
other_type(const Definition *definition, const SqlType *sql)
{
	const char *output = get_func_name(sql->output->fn_oid);

	if (type_is_enum(sql->base))
		return enum_type(sql->base);
	if (strcmp(output, "citextout") == 0)
		return string_type("");
	if (strcmp(output, "ltree_out") == 0)
		return string_type(NAMED("io.debezium.data.Ltree"));
	if (strcmp(output, "hstore_out") == 0 && sql->json_cast != NULL)
		return described(AS_HSTORE, TYPE("string"), NAMED("io.debezium.data.Json"), "\"{}\"");
	if (option_is_true(definition, "include.unknown.datatypes"))
		return binary_type(definition, AS_UNKNOWN);
	return described(AS_NOTHING, NULL, NULL, NULL);
}

static DebeziumType
scalar_type(const Definition *definition, const SqlType *sql, int32 typmod)
{
	switch (sql->base)
	{
		case BOOLOID:
			return described(AS_SQL_JSON, TYPE("boolean"), "", "false");
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return described(AS_SQL_JSON, psprintf(TYPE("int%d"), sql->len * BITS_PER_BYTE), "",
							 "0");
		case OIDOID:
			return described(AS_OID, TYPE("int64"), "", "0");
		case FLOAT4OID:
			return described(AS_FLOAT, TYPE("float"), "", "0.0");
		case FLOAT8OID:
			return described(AS_FLOAT, TYPE("double"), "", "0.0");
		case NUMERICOID:
			return numeric_type(definition, typmod);
		case MONEYOID:
			return decimal_type(definition, 0, MONEY_SCALE);
		case BYTEAOID:
			return binary_type(definition, AS_BINARY);
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
			return temporal_type(definition, sql->base, typmod);
		case TIMESTAMPTZOID:
			return zoned_timestamp_type(typmod);
		case TIMETZOID:
			return described(AS_ZONED_TIME, TYPE("string"), NAMED("io.debezium.time.ZonedTime"),
							 "\"00:00:00Z\"");
		case INTERVALOID:
			return interval_type(definition);
		case BITOID:
		case VARBITOID:
			return bits_type(typmod);
		case POINTOID:
		case BOXOID:
		case LSEGOID:
		case PATHOID:
		case POLYGONOID:
		case CIRCLEOID:
		case LINEOID:
			return debezium_geometry_type(sql->base);
		case UUIDOID:
			return string_type(NAMED("io.debezium.data.Uuid"));
		case JSONOID:
		case JSONBOID:
			return string_type(NAMED("io.debezium.data.Json"));
		case XMLOID:
			return string_type(NAMED("io.debezium.data.Xml"));
		case TSVECTOROID:
			return string_type(NAMED("io.debezium.data.Tsvector"));
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case CHAROID:
		case NAMEOID:
		case INETOID:
		case CIDROID:
		case MACADDROID:
		case MACADDR8OID:
		case INT4RANGEOID:
		case INT8RANGEOID:
		case NUMRANGEOID:
		case DATERANGEOID:
		case TSRANGEOID:
		case TSTZRANGEOID:
			return string_type("");
		default:
			return other_type(definition, sql);
	}
}

char *
debezium_array_schema(const DebeziumType *element, bool optional)
{
	return psprintf(TYPE("array") ",\"items\":{%s,\"optional\":%s%s}", element->schema_type,
					optional ? "true" : "false", element->schema_detail);
}

static DebeziumType
array_type(const DebeziumType *element)
{
	if (element->encoding == AS_NOTHING)
		return *element;

	DebeziumType type = described(
		AS_ARRAY, debezium_array_schema(element, !type_is_enum(element->sql->base)), "", "[]");

	type.element = element;
	return type;
}

const DebeziumType *
debezium_type(const Definition *definition, const SqlType *sql, int32 typmod)
{
	DebeziumType *type = palloc(sizeof(DebeziumType));

	if (typmod < 0)
		typmod = sql->base_typmod;
	*type = sql->kind == KIND_ARRAY ? array_type(debezium_type(definition, sql->element, typmod))
									: scalar_type(definition, sql, typmod);
	type->sql = sql;
	return type;
}
