/* SQL scalars as Avro's primitive and logical types. */
#include "postgres.h"

#include "serialize/buffer.h"
#include "serialize/decimal.h"
#include "serialize/scalars.h"
#include "serialize/avro/avro.h"
#include "serialize/schema/instants.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

enum
{
	NO_FIT,
	LAST_RESORT,
	FAIR_FIT,
	BEST_FIT = AVRO_BEST_FIT
};

static int
logical_fit(AvroLogical logical, TypeKind kind)
{
	switch (logical)
	{
		case LOGICAL_DECIMAL:
			if (is_number_kind(kind))
				return BEST_FIT;
			break;
		case LOGICAL_UUID:
			if (kind == KIND_UUID)
				return BEST_FIT;
			break;
		case LOGICAL_DATE:
			if (kind == KIND_DATE)
				return BEST_FIT;
			break;
		case LOGICAL_TIME:
			if (kind == KIND_TIME)
				return BEST_FIT;
			break;
		default:
			if (kind == KIND_TIMESTAMP || kind == KIND_TIMESTAMPTZ)
				return BEST_FIT;
	}
	return kind == KIND_TEXT ? FAIR_FIT : NO_FIT;
}

int
avro_scalar_fit(const AvroType *avro, const SqlType *type)
{
	TypeKind kind = type->kind;
	bool is_real = kind == KIND_FLOAT4 || kind == KIND_FLOAT8;
	int fit = avro->logical != LOGICAL_NONE ? logical_fit(avro->logical, kind) : NO_FIT;

	if (fit != NO_FIT)
		return fit;
	switch (avro->kind)
	{
		case AVRO_BOOLEAN:
			return kind == KIND_BOOL ? BEST_FIT : NO_FIT;
		case AVRO_INT:
		case AVRO_LONG:
			return !is_number_kind(kind) ? NO_FIT : is_real ? LAST_RESORT : BEST_FIT;
		case AVRO_FLOAT:
			return !is_number_kind(kind) ? NO_FIT : kind == KIND_FLOAT4 ? BEST_FIT : LAST_RESORT;
		case AVRO_DOUBLE:
			return is_number_kind(kind) ? FAIR_FIT : NO_FIT;
		case AVRO_BYTES:
		case AVRO_FIXED:
			return kind == KIND_BYTEA ? BEST_FIT : kind == KIND_TEXT ? LAST_RESORT : NO_FIT;
		case AVRO_STRING:
			return kind == KIND_TEXT ? BEST_FIT : LAST_RESORT;
		case AVRO_ENUM:
			return kind == KIND_TEXT || kind == KIND_OTHER ? BEST_FIT : NO_FIT;
		default:
			return NO_FIT;
	}
}

static bool
as_time_units(const AvroType *avro, const SqlType *type, Datum value, int64 *units,
			  Failure *failure)
{
	if (avro->logical == LOGICAL_DATE)
		return as_days_since_1970(type, value, units, failure);
	if (avro->nanos_per_unit == 1)
		return as_nanos_since_1970(type, value, units, failure);
	if (avro->logical == LOGICAL_TIME ? !as_micros_of_day(type, value, units, failure)
									  : !as_micros_since_1970(type, value, units, failure))
		return false;
	*units = floor_divide(*units, avro->nanos_per_unit / 1000);
	return true;
}

static bool
write_whole(StringInfo out, const AvroType *avro, const SqlType *type, Datum value,
			Failure *failure)
{
	int64 number;

	if (is_number_kind(type->kind)
			? !as_integer(type, value, avro->kind == AVRO_INT ? 32 : 64, &number, failure)
			: !as_time_units(avro, type, value, &number, failure))
		return false;
	buffer_put_zigzag(out, number);
	return true;
}

static bool
write_real(StringInfo out, int len, const SqlType *type, Datum value, Failure *failure)
{
	uint64 bits;

	if (!as_ieee754(type, value, len * BITS_PER_BYTE, &bits, failure))
		return false;
	buffer_put_little_endian(out, bits, len);
	return true;
}

static bool
as_decimal(const AvroType *avro, const SqlType *type, Datum value, Bytes *result, Failure *failure)
{
	Decimal decimal;
	bool is_decimal = type->kind == KIND_NUMERIC
						  ? decimal_of_numeric(DatumGetNumeric(value), &decimal)
						  : decimal_of_text(trimmed_text(type, value), &decimal);

	if (!is_decimal || decimal.scale > avro->scale ||
		decimal.count - decimal.scale > avro->precision - avro->scale)
		return fail(failure, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
					"\"%s\" is not a decimal of precision %d and scale %d",
					shown_value(type, value), avro->precision, avro->scale);
	*result = decimal_unscaled(decimal, avro->scale);
	if (result->len < avro->size)
	{
		char *extended = palloc(avro->size);
		int padding = avro->size - result->len;

		memset(extended, IS_HIGHBIT_SET(result->data[0]) ? 0xff : 0, padding);
		memcpy(extended + padding, result->data, result->len);
		*result = (Bytes){extended, avro->size};
	}
	return true;
}

/* Text of the form \x00ff, which is how to_json() writes bytea, is decoded.  Other text is UTF-8.
 */
static bool
as_binary(const SqlType *type, Datum value, Bytes *result, Failure *failure)
{
	*result = bytes_of_varlena(value);
	if (type->kind == KIND_BYTEA)
		return true;

	bool is_hex = result->len % 2 == 0 && result->len > 0 && memcmp(result->data, "\\x", 2) == 0;

	for (int i = 2; is_hex && i < result->len; i++)
		is_hex = isxdigit((unsigned char) result->data[i]);
	if (!is_hex)
		return try_to_utf8(result) || fail_to_convert(failure);

	char *decoded = palloc(result->len / 2);

	*result = (Bytes){decoded, (int32) hex_decode(result->data + 2, result->len - 2, decoded)};
	return true;
}

static bool
write_binary(StringInfo out, const AvroType *avro, const SqlType *type, Datum value,
			 Failure *failure)
{
	pg_uuid_t uuid;
	Bytes bytes = {(char *) uuid.data, UUID_LEN};
	bool fits;

	if (avro->logical == LOGICAL_NONE || type->kind == KIND_BYTEA)
		fits = as_binary(type, value, &bytes, failure);
	else if (avro->logical == LOGICAL_DECIMAL)
		fits = as_decimal(avro, type, value, &bytes, failure);
	else
		fits = as_uuid(type, value, &uuid, failure);
	if (!fits)
		return false;
	if (avro->kind == AVRO_BYTES)
		buffer_put_zigzag(out, bytes.len);
	else if (bytes.len != avro->size)
		return fail(failure, ERRCODE_STRING_DATA_LENGTH_MISMATCH,
					"\"%s\" takes %d bytes, and %s has %d", shown_value(type, value), bytes.len,
					avro->name, avro->size);
	buffer_put(out, bytes.data, bytes.len);
	return true;
}

static bool
write_string(StringInfo out, const AvroType *avro, const SqlType *type, Datum value,
			 Failure *failure)
{
	int start = buffer_open_prefix(out);
	pg_uuid_t uuid;

	if (avro->logical != LOGICAL_UUID)
		write_text(out, type, value);
	else if (as_uuid(type, value, &uuid, failure))
		write_text(out, sql_type(UUIDOID), UUIDPGetDatum(&uuid));
	else
		return false;
	if (!try_to_utf8_since(out, start))
		return fail_to_convert(failure);
	buffer_close_prefix(out, start, zigzag(out->len - start));
	return true;
}

static bool
write_symbol(StringInfo out, const AvroType *avro, const SqlType *type, Datum value,
			 Failure *failure)
{
	const char *symbol = trimmed_text(type, value);

	for (int i = 0; i < avro->count; i++)
		if (strcmp(avro->members[i].name, symbol) == 0)
		{
			buffer_put_zigzag(out, i);
			return true;
		}
	return fail(failure, ERRCODE_INVALID_TEXT_REPRESENTATION, "\"%s\" is not a symbol of %s",
				shown_value(type, value), avro->name);
}

bool
avro_write_scalar(StringInfo out, const AvroType *avro, const SqlType *type, Datum value,
				  Failure *failure)
{
	host_assert(avro->kind != AVRO_NULL && avro->kind < AVRO_ARRAY && avro->kind != AVRO_RECORD);
	switch (avro->kind)
	{
		case AVRO_BOOLEAN:
			buffer_put_char(out, DatumGetBool(value));
			return true;
		case AVRO_INT:
		case AVRO_LONG:
			return write_whole(out, avro, type, value, failure);
		case AVRO_FLOAT:
			return write_real(out, sizeof(float), type, value, failure);
		case AVRO_DOUBLE:
			return write_real(out, sizeof(double), type, value, failure);
		case AVRO_STRING:
			return write_string(out, avro, type, value, failure);
		case AVRO_ENUM:
			return write_symbol(out, avro, type, value, failure);
		default:
			return write_binary(out, avro, type, value, failure);
	}
}
