/* The protocol's primitive types. */
#include "kafka/protocol/wire.h"

#include "base/varint.h"

/* Below this a copy is cheaper than two more entries in an I/O vector. */
#define MIN_SPLICE_SIZE 2048

void
wire_put_raw(WireWriter *writer, const void *data, size_t len)
{
	if (len == 0)
		return;
	if (writer->len + len > writer->capacity)
	{
		writer->capacity = 2 * writer->len + len + 256;
		writer->data = host_realloc(writer->data, writer->capacity);
	}
	memcpy(writer->data + writer->len, data, len);
	writer->len += len;
}

static void
put_integer(WireWriter *writer, int64_t value, int size)
{
	char bytes[sizeof(int64_t)];

	wire_store(bytes, value, size);
	wire_put_raw(writer, bytes, (size_t) size);
}

void
wire_put_int8(WireWriter *writer, int value)
{
	put_integer(writer, value, 1);
}

void
wire_put_int16(WireWriter *writer, int value)
{
	put_integer(writer, value, 2);
}

void
wire_put_int32(WireWriter *writer, int32_t value)
{
	put_integer(writer, value, 4);
}

void
wire_put_int64(WireWriter *writer, int64_t value)
{
	put_integer(writer, value, 8);
}

void
wire_put_uvarint(WireWriter *writer, uint32_t value)
{
	char bytes[VARINT_MAX_SIZE];

	wire_put_raw(writer, bytes, (size_t) (uvarint_store(bytes, value) - bytes));
}

static void
put_length(WireWriter *writer, int32_t len, int classic_size)
{
	if (writer->flexible)
		wire_put_uvarint(writer, (uint32_t) len + 1);
	else
		put_integer(writer, len, classic_size);
}

void
wire_put_count(WireWriter *writer, int32_t count)
{
	put_length(writer, count, 4);
}

void
wire_put_string(WireWriter *writer, const char *string)
{
	int32_t len = string ? (int32_t) strnlen(string, INT16_MAX) : -1;

	put_length(writer, len, 2);
	if (string)
		wire_put_raw(writer, string, (size_t) len);
}

void
wire_put_bytes(WireWriter *writer, Bytes bytes)
{
	put_length(writer, bytes.len, 4);
	if (bytes.len > 0)
		wire_put_raw(writer, bytes.data, (size_t) bytes.len);
}

void
wire_lend_bytes(WireWriter *writer, Bytes bytes)
{
	if (bytes.len < MIN_SPLICE_SIZE)
	{
		wire_put_bytes(writer, bytes);
		return;
	}
	put_length(writer, bytes.len, 4);
	writer->splices = kafka_grow(writer->splices, writer->splice_count, &writer->splice_capacity,
								 sizeof(WireSplice));
	writer->splices[writer->splice_count++] = (WireSplice){writer->len, bytes};
	writer->spliced_len += (size_t) bytes.len;
}

void
wire_put_end(WireWriter *writer)
{
	if (writer->flexible)
		wire_put_uvarint(writer, 0);
}

void
wire_writer_free(WireWriter *writer)
{
	host_free(writer->data);
	host_free(writer->splices);
	*writer = (WireWriter){.version = writer->version, .flexible = writer->flexible};
}

void
wire_fail(WireReader *reader)
{
	reader->failed = true;
	reader->at = reader->end;
}

Bytes
wire_get_raw(WireReader *reader, int64_t len)
{
	if (reader->failed || len < 0 || len > reader->end - reader->at)
	{
		wire_fail(reader);
		return NULL_BYTES;
	}
	reader->at += len;
	return (Bytes){reader->at - len, (int32_t) len};
}

static uint64_t
get_integer(WireReader *reader, int size)
{
	Bytes bytes = wire_get_raw(reader, size);
	uint64_t value = 0;

	for (int i = 0; i < bytes.len; i++)
		value = value << 8 | (uint8_t) bytes.data[i];
	return value;
}

int8_t
wire_get_int8(WireReader *reader)
{
	return (int8_t) get_integer(reader, 1);
}

int16_t
wire_get_int16(WireReader *reader)
{
	return (int16_t) get_integer(reader, 2);
}

int32_t
wire_get_int32(WireReader *reader)
{
	return (int32_t) get_integer(reader, 4);
}

int64_t
wire_get_int64(WireReader *reader)
{
	return (int64_t) get_integer(reader, 8);
}

static uint32_t
get_uvarint(WireReader *reader)
{
	uint32_t value = 0;

	for (int shift = 0; shift < 32; shift += 7)
	{
		uint32_t byte = (uint32_t) get_integer(reader, 1);

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	wire_fail(reader);
	return 0;
}

static int64_t
get_length(WireReader *reader, int classic_size)
{
	if (reader->flexible)
		return (int64_t) get_uvarint(reader) - 1;
	return classic_size == 2 ? wire_get_int16(reader) : wire_get_int32(reader);
}

int32_t
wire_get_count(WireReader *reader, int item_size)
{
	int64_t count = get_length(reader, 4);

	if (count < -1 || count * item_size > reader->end - reader->at)
		wire_fail(reader);
	return reader->failed || count < 0 ? 0 : (int32_t) count;
}

Bytes
wire_get_string(WireReader *reader)
{
	int64_t len = get_length(reader, 2);

	if (len > INT16_MAX)
		wire_fail(reader);
	return len == -1 ? NULL_BYTES : wire_get_raw(reader, len);
}

Bytes
wire_get_bytes(WireReader *reader)
{
	int64_t len = get_length(reader, 4);

	return len == -1 ? NULL_BYTES : wire_get_raw(reader, len);
}

void
wire_get_throttle(WireReader *reader)
{
	reader->throttle_ms = wire_get_int32(reader);
}

void
wire_get_end(WireReader *reader)
{
	if (!reader->flexible)
		return;
	for (uint32_t left = get_uvarint(reader); left > 0 && !reader->failed; left--)
	{
		get_uvarint(reader);
		wire_get_raw(reader, get_uvarint(reader));
	}
}

bool
wire_find_tag(const WireReader *reader, uint32_t tag, WireReader *field)
{
	WireReader scan = *reader;

	if (!scan.flexible)
		return false;
	for (uint32_t left = get_uvarint(&scan); left > 0 && !scan.failed; left--)
	{
		uint32_t found = get_uvarint(&scan);
		Bytes value = wire_get_raw(&scan, get_uvarint(&scan));

		if (found == tag && !scan.failed)
		{
			*field = scan;
			field->at = value.data;
			field->end = scan.at;
			return true;
		}
	}
	return false;
}
