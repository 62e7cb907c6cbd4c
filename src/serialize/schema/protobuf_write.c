/* SQL values in Protobuf's encoding, by the schemas that protobuf_derive() makes. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "serialize/buffer.h"
#include "serialize/scalars.h"
#include "serialize/schema/instants.h"
#include "serialize/schema/protobuf.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

typedef enum WireType
{
	WIRE_VARINT = 0,
	WIRE_64_BITS = 1,
	WIRE_SIZED = 2,
	WIRE_32_BITS = 5
} WireType;

static WireType
wire_type(TypeKind kind)
{
	if (kind == KIND_BOOL || kind == KIND_INT2 || kind == KIND_INT4 || kind == KIND_INT8)
		return WIRE_VARINT;
	if (kind == KIND_FLOAT4)
		return WIRE_32_BITS;
	return kind == KIND_FLOAT8 ? WIRE_64_BITS : WIRE_SIZED;
}

static inline void
write_tag(StringInfo out, int number, WireType wire)
{
	host_assert(number > 0);
	buffer_put_varint(out, (uint64) number << 3 | wire);
}

/* A message of plain integer fields, numbered from 1. */
static bool
write_parts(StringInfo out, const int64 *parts, int count)
{
	for (int i = 0; i < count; i++)
		if (parts[i] != 0)
		{
			write_tag(out, i + 1, WIRE_VARINT);
			buffer_put_varint(out, parts[i]);
		}
	return true;
}

static bool
write_date(StringInfo out, const SqlType *type, Datum value, Failure *failure)
{
	int64 days;
	int year;
	int month;
	int day;

	if (!as_days_since_1970(type, value, &days, failure) || !is_four_digit_year(days))
		return fail_time_range(type, value, failure);
	j2date((int) days + UNIX_EPOCH_JDATE, &year, &month, &day);
	return write_parts(out, (int64[]){year, month, day}, 3);
}

static bool
write_time(StringInfo out, const SqlType *type, Datum value, Failure *failure)
{
	int64 micros;

	if (!as_micros_of_day(type, value, &micros, failure))
		return false;

	int64 parts[] = {micros / USECS_PER_HOUR, micros / USECS_PER_MINUTE % MINS_PER_HOUR,
					 micros / USECS_PER_SEC % SECS_PER_MINUTE, micros % USECS_PER_SEC * 1000};

	return write_parts(out, parts, lengthof(parts));
}

static bool
write_timestamp(StringInfo out, const SqlType *type, Datum value, Failure *failure)
{
	int64 micros;

	if (!as_micros_since_1970(type, value, &micros, failure) ||
		!is_four_digit_year(floor_divide(micros, USECS_PER_DAY)))
		return fail_time_range(type, value, failure);

	int64 seconds = floor_divide(micros, USECS_PER_SEC);

	return write_parts(out, (int64[]){seconds, (micros - seconds * USECS_PER_SEC) * 1000}, 2);
}

static bool
write_number(StringInfo out, const SqlType *type, Datum value, Failure *failure)
{
	int64 integer = DatumGetBool(value);
	uint64 bits;

	host_assert(wire_type(type->kind) != WIRE_SIZED);
	if (wire_type(type->kind) == WIRE_VARINT)
	{
		if (type->kind != KIND_BOOL && !as_integer(type, value, 64, &integer, failure))
			return false;
		buffer_put_varint(out, integer);
		return true;
	}
	if (!as_ieee754(type, value, type->len * BITS_PER_BYTE, &bits, failure))
		return false;
	buffer_put_little_endian(out, bits, type->len);
	return true;
}

static bool
write_contents(StringInfo out, const ProtobufField *field, const SqlType *type, Datum value,
			   Failure *failure)
{
	int start = out->len;
	Bytes bytes;

	if (field->message != NULL)
		return protobuf_write(out, field->message, type, value, failure);
	switch (type->kind)
	{
		case KIND_DATE:
			return write_date(out, type, value, failure);
		case KIND_TIME:
			return write_time(out, type, value, failure);
		case KIND_TIMESTAMP:
		case KIND_TIMESTAMPTZ:
			return write_timestamp(out, type, value, failure);
		case KIND_BYTEA:
			bytes = bytes_of_varlena(value);
			buffer_put(out, bytes.data, bytes.len);
			return true;
		default:
			write_text(out, type, value);
			return try_to_utf8_since(out, start) || fail_to_convert(failure);
	}
}

static bool
write_single(StringInfo out, const ProtobufField *field, const SqlType *type, Datum value,
			 Failure *failure)
{
	WireType wire = wire_type(type->kind);

	write_tag(out, field->number, wire);
	if (wire != WIRE_SIZED)
		return write_number(out, type, value, failure);

	int start = buffer_open_prefix(out);

	if (!write_contents(out, field, type, value, failure))
		return false;
	buffer_close_prefix(out, start, out->len - start);
	return true;
}

static bool
write_repeated(StringInfo out, const ProtobufField *field, const SqlType *type, Datum value,
			   Failure *failure)
{
	Elements elements = elements_of_datum(type, value);
	bool packed = elements.count > 0 && wire_type(type->element->kind) != WIRE_SIZED;
	int start = 0;

	if (elements.ndim > 1)
		return fail_dimensions(failure, elements.ndim);
	if (packed)
	{
		write_tag(out, field->number, WIRE_SIZED);
		start = buffer_open_prefix(out);
	}
	for (int i = 0; i < elements.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (elements.nulls[i])
			return fail(failure, ERRCODE_NULL_VALUE_NOT_ALLOWED,
						"a repeated field cannot hold null");
		if (packed ? !write_number(out, type->element, elements.values[i], failure)
				   : !write_single(out, field, type->element, elements.values[i], failure))
			return false;
	}
	if (packed)
		buffer_close_prefix(out, start, out->len - start);
	return true;
}

static bool
write_field(StringInfo out, const ProtobufField *field, const SqlType *type, Datum value,
			Failure *failure)
{
	return type->kind == KIND_ARRAY ? write_repeated(out, field, type, value, failure)
									: write_single(out, field, type, value, failure);
}

bool
protobuf_write(StringInfo out, const ProtobufMessage *message, const SqlType *type, Datum value,
			   Failure *failure)
{
	if (message->row == NULL)
		return write_field(out, message->fields, type, value, failure);

	RowValues row = row_of_datum(value);

	check_stack_depth();
	if (row.shape->serial != message->row->serial)
		return fail(failure, ERRCODE_DATATYPE_MISMATCH, "the row does not have the columns of %s",
					message->row->name);
	for (int i = 0; i < row.shape->count; i++)
	{
		const RowColumn *column = &row.shape->columns[i];

		if (!row.nulls[column->index] && !write_field(out, &message->fields[i], column->type,
													  row.values[column->index], failure))
			return fail_in_field(failure, column->name);
	}
	return true;
}
