/* SQL values as Debezium and Kafka Connect's JSON converter write them. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/base64.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/varbit.h"

#include "capture/formats/debezium_time.h"
#include "capture/formats/debezium_types.h"
#include "serialize/buffer.h"
#include "serialize/decimal.h"
#include "serialize/text.h"

#define JAVA_MIN_PLAIN_EXPONENT (-3)
#define JAVA_MAX_PLAIN_EXPONENT 6

void
write_debezium_binary(StringInfo out, Bytes bytes, bool hex)
{
	buffer_put_char(out, '"');
	if (hex)
	{
		char *next = buffer_room(out, 2 * bytes.len);

		out->len += (int) hex_encode(bytes.data, bytes.len, next);
	}
	else
	{
		int room = pg_b64_enc_len(bytes.len);
		char *next = buffer_room(out, room);

		out->len += pg_b64_encode((const void *) bytes.data, bytes.len, next, room);
	}
	buffer_put_char(out, '"');
}

static void
write_bytea(StringInfo out, const DebeziumType *type, Datum value)
{
	int limit = out->len + 1 + type->max_length;

	write_debezium_binary(out, bytes_of_varlena(value), type->hex);
	if (type->max_length > 0 && out->len - 1 > limit)
	{
		out->len = limit;
		buffer_put_char(out, '"');
	}
}

static StringInfo
text_of(const SqlType *type, Datum value)
{
	StringInfo text = makeStringInfo();

	write_text(text, type, value);
	appendStringInfoString(text, "");
	return text;
}

static void
write_as_string(StringInfo out, const SqlType *type, Datum value)
{
	if (type->kind == KIND_TEXT || type->kind == KIND_UUID)
		write_json(out, type, value);
	else
		write_json_string(out, buffer_since(text_of(type, value), 0));
}

/* Java's Double.toString(), from the same shortest digits as PostgreSQL's. */
static void
write_float(StringInfo out, const SqlType *type, Datum value)
{
	int start = out->len;
	char digits[32];
	int count = 0;

	write_json(out, type, value);
	if (out->data[start] == '"')
		return;
	appendStringInfoString(out, "");

	const char *text = out->data + start + (out->data[start] == '-');
	const char *mark = strchr(text, 'e');
	int exponent = (mark != NULL ? pg_strtoint32(mark + 1) : 0) + (int) strcspn(text, ".e") - 1;

	for (const char *c = text; *c != '\0' && c != mark; c++)
	{
		if (*c == '0' && count == 0)
			exponent--;
		else if (*c != '.')
			digits[count++] = *c;
	}
	while (count > 0 && digits[count - 1] == '0')
		count--;
	if (count == 0)
		exponent = 0;

	bool plain = exponent >= JAVA_MIN_PLAIN_EXPONENT && exponent <= JAVA_MAX_PLAIN_EXPONENT;
	int units = plain ? exponent : 0; /* where in the digits the point follows */

	out->len = (int) (text - out->data);
	for (int i = Min(units, 0); i < Max(count, units + 2); i++)
	{
		buffer_put_char(out, (char) (i >= 0 && i < count ? digits[i] : '0'));
		if (i == units)
			buffer_put_char(out, '.');
	}
	if (!plain)
		appendStringInfo(out, "E%d", exponent);
}

void
write_java_double(StringInfo out, double value)
{
	write_float(out, sql_type(FLOAT8OID), Float8GetDatum(value));
}

static bool
write_decimal(StringInfo out, const DebeziumType *type, Datum value)
{
	Decimal decimal;

	if (type->sql->kind == KIND_MONEY)
		value = DirectFunctionCall1(cash_numeric, value);

	bool finite = decimal_of_numeric(DatumGetNumeric(value), &decimal);

	if (type->encoding == AS_DECIMAL_DOUBLE)
		write_java_double(out,
						  DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value)));
	else if (type->encoding == AS_DECIMAL_STRING && finite)
		write_as_string(out, sql_type(NUMERICOID), value);
	else if (type->encoding == AS_DECIMAL_STRING)
	{
		const char *text = text_of(sql_type(NUMERICOID), value)->data;

		appendStringInfo(out, "\"%s\"",
						 text[0] == 'N'	  ? "NAN"
						 : text[0] == '-' ? "NEGATIVE_INFINITY"
										  : "POSITIVE_INFINITY");
	}
	else if (!finite || (type->encoding == AS_DECIMAL && decimal.scale > type->scale))
		return false;
	else if (type->encoding == AS_DECIMAL)
		write_debezium_binary(out, decimal_unscaled(decimal, type->scale), false);
	else
	{
		appendStringInfo(out, "{\"scale\":%d,\"value\":", decimal.scale);
		write_debezium_binary(out, decimal_unscaled(decimal, decimal.scale), false);
		buffer_put_char(out, '}');
	}
	return true;
}

/* The bits as a number, least significant byte first, in as few bytes as it takes. */
static void
write_bits(StringInfo out, const VarBit *bits)
{
	int count = VARBITLEN(bits);
	char *bytes = palloc0(VARBITBYTES(bits));
	int len = 0;

	for (int weight = 0; weight < count; weight++)
	{
		int position = count - 1 - weight;

		if (VARBITS(bits)[position / BITS_PER_BYTE] & (HIGHBIT >> position % BITS_PER_BYTE))
		{
			len = weight / BITS_PER_BYTE + 1;
			bytes[len - 1] = (char) (bytes[len - 1] | 1 << weight % BITS_PER_BYTE);
		}
	}
	write_debezium_binary(out, (Bytes){bytes, len}, false);
}

/* Connect's schemas give an array one dimension. */
static bool
write_array(StringInfo out, const DebeziumType *type, Datum value)
{
	Elements elements = elements_of_datum(type->sql, value);
	bool fits = true;

	buffer_put_char(out, '[');
	for (int i = 0; i < elements.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			buffer_put_char(out, ',');
		if (elements.nulls[i])
			buffer_put_literal(out, "null");
		else
			fits &= write_debezium_value(out, type->element, elements.values[i]);
	}
	buffer_put_char(out, ']');
	return fits;
}

void
write_debezium_time(StringInfo out, const DebeziumType *type, Datum value)
{
	if (type->encoding == AS_ZONED_TIMESTAMP)
		write_utc_timestamp(out, DatumGetTimestampTz(value), type->scale);
	else if (type->encoding == AS_ZONED_TIME)
		write_utc_time(out, DatumGetTimeTzADTP(value));
	else
		write_iso_interval(out, DatumGetIntervalP(value));
}

bool
debezium_count(Encoding encoding, Datum value, int64 *count)
{
	bool fits = true;

	if (encoding == AS_OID)
		*count = DatumGetObjectId(value);
	else if (encoding == AS_DAYS)
		*count = epoch_days(DatumGetDateADT(value));
	else if (encoding == AS_TIME_MILLIS)
		*count = DatumGetTimeADT(value) / 1000;
	else if (encoding == AS_TIME_MICROS)
		*count = DatumGetTimeADT(value);
	else if (encoding == AS_TIMESTAMP_MILLIS)
		*count = epoch_millis(DatumGetTimestamp(value));
	else if (encoding == AS_TIMESTAMP_MICROS)
		fits = epoch_micros(DatumGetTimestamp(value), count);
	else
		fits = interval_micros(DatumGetIntervalP(value), count);
	return fits;
}

bool
write_debezium_value(StringInfo out, const DebeziumType *type, Datum value)
{
	bool fits = true;
	int64 count;

	switch (type->encoding)
	{
		case AS_SQL_JSON:
			write_json(out, type->sql, value);
			break;
		case AS_FLOAT:
			write_float(out, type->sql, value);
			break;
		case AS_NOTHING:
		case AS_STRING:
			write_as_string(out, type->sql, value);
			break;
		case AS_HSTORE:
			write_debezium_hstore(out, type->sql, value);
			break;
		case AS_BINARY:
			write_bytea(out, type, value);
			break;
		case AS_UNKNOWN:
			write_debezium_binary(
				out,
				bytes_of_string(DatumGetCString(call_in_fixed_style(type->sql->output, value))),
				type->hex);
			break;
		case AS_DECIMAL:
		case AS_VARIABLE_DECIMAL:
		case AS_DECIMAL_STRING:
		case AS_DECIMAL_DOUBLE:
			fits = write_decimal(out, type, value);
			break;
		case AS_ZONED_TIME:
		case AS_ZONED_TIMESTAMP:
		case AS_INTERVAL_STRING:
			buffer_put_char(out, '"');
			write_debezium_time(out, type, value);
			buffer_put_char(out, '"');
			break;
		case AS_BIT:
			write_json(out, sql_type(BOOLOID),
					   BoolGetDatum(VARBITLEN(DatumGetVarBitP(value)) > 0 &&
									VARBITS(DatumGetVarBitP(value))[0] != 0));
			break;
		case AS_BITS:
			write_bits(out, DatumGetVarBitP(value));
			break;
		case AS_GEOMETRY:
			write_debezium_geometry(out, type->sql->base, value);
			break;
		case AS_ARRAY:
			return write_array(out, type, value);
		default:
			fits = debezium_count(type->encoding, value, &count);
			if (fits)
				write_integer(out, count);
	}
	if (!fits)
		buffer_put_literal(out, "null");
	return fits;
}

const char *
unfit_value_reason(const char *column)
{
	return psprintf("Debezium's encoding of column \"%s\" cannot hold this value; the options "
					"decimal.handling.mode, interval.handling.mode and time.precision.mode choose "
					"others",
					column);
}
