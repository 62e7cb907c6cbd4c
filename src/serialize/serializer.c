/* What key.serializer and value.serializer do.  One that Java has too writes the same bytes. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "serialize/buffer.h"
#include "serialize/scalars.h"
#include "serialize/schema/encoder.h"
#include "serialize/serializer.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

Serializer
serializer_create(const Settings *settings, Bytes topic, bool is_key)
{
	Serializer serializer = {
		.kind = setting_enum(settings, is_key ? SETTING_KEY_SERIALIZER : SETTING_VALUE_SERIALIZER),
		.charset =
			charset_by_name(setting_text(settings, is_key ? SETTING_KEY_SERIALIZER_ENCODING
														  : SETTING_VALUE_SERIALIZER_ENCODING)),
	};

	serializer.keeps_text = serializer.kind == SERIALIZER_AUTO && GetDatabaseEncoding() == PG_UTF8;
	if (is_registry_format(serializer.kind))
		serializer.registry = schema_encoder_create(settings, topic, is_key);
	return serializer;
}

static inline bool
encode_auto(const SqlType *type, Datum value, Bytes *result, Failure *failure)
{
	if (type->kind == KIND_TEXT || type->kind == KIND_JSON || type->kind == KIND_BYTEA)
		*result = bytes_of_varlena(value);
	else
	{
		StringInfoData text;

		initStringInfo(&text);
		write_text(&text, type, value);
		*result = buffer_since(&text, 0);
	}
	return type->kind == KIND_BYTEA || try_to_utf8(result) || fail_to_convert(failure);
}

bool
serialize_auto(const TypedValue *value, Bytes *result, Failure *failure)
{
	*result = NULL_BYTES;
	return value->isnull || encode_auto(sql_type(value->type), value->datum, result, failure);
}

static bool
encode_string(const Charset *charset, const SqlType *type, Datum value, Bytes *result,
			  Failure *failure)
{
	if (!encode_auto(type, value, result, failure))
		return false;
	if (type->kind == KIND_BYTEA && !is_utf8(*result))
		return fail(failure, ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "%s is not text in UTF-8",
					shown_value(type, value));
	return charset == NULL || charset_encode(charset, result, failure);
}

static bool
encode_uuid(const Charset *charset, const SqlType *type, Datum value, Bytes *result,
			Failure *failure)
{
	pg_uuid_t uuid;

	return as_uuid(type, value, &uuid, failure) &&
		   encode_string(charset, sql_type(UUIDOID), UUIDPGetDatum(&uuid), result, failure);
}

static bool
encode_json(const SqlType *type, Datum value, Bytes *result, Failure *failure)
{
	StringInfoData json;

	initStringInfo(&json);
	write_json(&json, type, value);
	*result = buffer_since(&json, 0);
	return try_to_utf8(result) || fail_to_convert(failure);
}

static Bytes
big_endian(uint64 bits, int len)
{
	uint64 *swapped = palloc(sizeof(uint64));

	*swapped = pg_hton64(bits);
	return (Bytes){(char *) (swapped + 1) - len, len};
}

static bool
encode_integer(const SqlType *type, Datum value, int len, Bytes *result, Failure *failure)
{
	int64 integer;

	if (!as_integer(type, value, len * BITS_PER_BYTE, &integer, failure))
		return false;
	*result = big_endian(integer, len);
	return true;
}

static bool
encode_real(const SqlType *type, Datum value, int len, Bytes *result, Failure *failure)
{
	uint64 bits;

	if (!as_ieee754(type, value, len * BITS_PER_BYTE, &bits, failure))
		return false;
	*result = big_endian(bits, len);
	return true;
}

static bool
encode_boolean(const SqlType *type, Datum value, Bytes *result, Failure *failure)
{
	bool truth;

	if (!as_boolean(type, value, &truth, failure))
		return false;
	*result = (Bytes){truth ? "\x01" : "\x00", 1};
	return true;
}

static bool
encode_bytes(const SqlType *type, Datum value, Bytes *result, Failure *failure)
{
	if (type->kind == KIND_BYTEA || type->kind == KIND_TEXT || type->kind == KIND_JSON ||
		type->kind == KIND_JSONB)
		return encode_auto(type, value, result, failure);
	return fail(failure, ERRCODE_DATATYPE_MISMATCH, "type %s is neither bytea nor text",
				format_type_be(type->oid));
}

bool
serialize_non_null(const Serializer *serializer, const TypedValue *value, Bytes *result,
				   int64 *schema, Failure *failure)
{
	const SqlType *type = sql_type(value->type);
	Datum datum = value->datum;

	host_assert(!value->isnull);
	host_assert((serializer->registry != NULL) == is_registry_format(serializer->kind));
	switch (serializer->kind)
	{
		case SERIALIZER_AUTO:
		case SERIALIZER_FUNCTION:
			return encode_auto(type, datum, result, failure);
		case SERIALIZER_STRING:
			return encode_string(serializer->charset, type, datum, result, failure);
		case SERIALIZER_BYTES:
			return encode_bytes(type, datum, result, failure);
		case SERIALIZER_SHORT:
			return encode_integer(type, datum, sizeof(int16), result, failure);
		case SERIALIZER_INTEGER:
			return encode_integer(type, datum, sizeof(int32), result, failure);
		case SERIALIZER_LONG:
			return encode_integer(type, datum, sizeof(int64), result, failure);
		case SERIALIZER_FLOAT:
			return encode_real(type, datum, sizeof(float), result, failure);
		case SERIALIZER_DOUBLE:
			return encode_real(type, datum, sizeof(double), result, failure);
		case SERIALIZER_BOOLEAN:
			return encode_boolean(type, datum, result, failure);
		case SERIALIZER_UUID:
			return encode_uuid(serializer->charset, type, datum, result, failure);
		case SERIALIZER_VOID:
			return fail(failure, ERRCODE_DATATYPE_MISMATCH, "\"%s\" is not null",
						shown_value(type, datum));
		case SERIALIZER_JSON:
			return encode_json(type, datum, result, failure);
		case SERIALIZER_AVRO:
		case SERIALIZER_PROTOBUF:
		case SERIALIZER_JSON_SCHEMA:
			return schema_encode(serializer->registry, value, result, schema, failure);
	}
	pg_unreachable();
}
