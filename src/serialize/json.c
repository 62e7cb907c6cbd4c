/* SQL values as JSON, the same whatever the session's settings say. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/jsonb.h"

#include "serialize/buffer.h"
#include "serialize/text.h"

static inline bool
needs_escape(unsigned char c)
{
	return c < ' ' || c == '"' || c == '\\';
}

/* Tests eight bytes at once. */
static inline bool
word_needs_escape(const char *bytes)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64 word;

	memcpy(&word, bytes, sizeof(word));

	/*
	 * Subtracting n from every byte sets the high bit of an ASCII byte only if some byte is below
	 * n.  XOR turns a quote or a backslash into zero, which is below 1.
	 */
	uint64 borrows =
		(word - ones * ' ') | ((word ^ (ones * '"')) - ones) | ((word ^ (ones * '\\')) - ones);

	return (borrows & ~word & (ones * 0x80)) != 0;
}

static int
plain_prefix_len(const char *data, int len)
{
	int plain = 0;

	while (len - plain >= (int) sizeof(uint64) && !word_needs_escape(data + plain))
		plain += sizeof(uint64);
	while (plain < len && !needs_escape(data[plain]))
		plain++;
	return plain;
}

static void
write_escape(StringInfo out, char c)
{
	static const char letters[] = {['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r',
								   ['\t'] = 't', ['"'] = '"',  ['\\'] = '\\'};
	char letter = letters[(unsigned char) c];

	if (letter == '\0')
		appendStringInfo(out, "\\u%04x", c);
	else
		buffer_put(out, (char[]){'\\', letter}, 2);
}

/* Like escape_json(), but it needs no NUL at the end, and is faster on long strings. */
void
write_json_string(StringInfo out, Bytes string)
{
	buffer_put_char(out, '"');
	for (int done = 0; done < string.len;)
	{
		int plain = plain_prefix_len(string.data + done, string.len - done);

		buffer_put(out, string.data + done, plain);
		done += plain;
		if (done < string.len)
			write_escape(out, string.data[done++]);
	}
	buffer_put_char(out, '"');
}

/* Makes a JSON string of what has been written since `start`. */
static void
quote_since(StringInfo out, int start)
{
	Bytes text = buffer_since(out, start);
	char *copy = memcpy(palloc(text.len), text.data, text.len);

	out->len = start;
	write_json_string(out, (Bytes){copy, text.len});
	pfree(copy);
}

static void
write_number(StringInfo out, const SqlType *type, Datum value)
{
	int start = out->len;

	write_text(out, type, value);

	/* JSON has no NaN or Infinity. */
	if (!isdigit((unsigned char) out->data[out->len - 1]))
		quote_since(out, start);
}

static void
write_datetime(StringInfo out, const SqlType *type, Datum value)
{
	const int utc = 0;
	char text[MAXDATELEN + 1];

	JsonEncodeDateTime(text, value, type->base, &utc);
	write_json_string(out, bytes_of_string(text));
}

void
write_jsonb_value(StringInfo out, const JsonbValue *value)
{
	switch (value->type)
	{
		case jbvString:
			write_json_string(out, (Bytes){value->val.string.val, value->val.string.len});
			break;
		case jbvNumeric:
			write_text(out, sql_type(NUMERICOID), PointerGetDatum(value->val.numeric));
			break;
		case jbvBool:
			write_text(out, sql_type(BOOLOID), BoolGetDatum(value->val.boolean));
			break;
		case jbvBinary:
			write_jsonb(out, value->val.binary.data);
			break;
		default:
			buffer_put_literal(out, "null");
	}
}

/* Writes the same text as JsonbToCString(), without its copy of every string. */
void
write_jsonb(StringInfo out, JsonbContainer *container)
{
	bool bare = JsonContainerIsScalar(container);
	bool is_object = JsonContainerIsObject(container);
	JsonbIterator *iterator = JsonbIteratorInit(container);
	JsonbIteratorToken token;
	JsonbValue value;
	int items = 0;

	check_stack_depth();
	if (!bare)
		buffer_put_char(out, is_object ? '{' : '[');
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_VALUE)
			buffer_put_literal(out, ": ");
		else if (token != WJB_KEY && token != WJB_ELEM)
			continue;
		else if (items++ > 0)
			buffer_put_literal(out, ", ");
		write_jsonb_value(out, &value);
	}
	if (!bare)
		buffer_put_char(out, is_object ? '}' : ']');
}

static void
write_dimension(StringInfo out, const SqlType *type, const Elements *elements, int dim, int *next)
{
	buffer_put_char(out, '[');
	for (int i = 0; elements->count > 0 && i < elements->dims[dim]; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			buffer_put_char(out, ',');
		if (dim + 1 < elements->ndim)
		{
			write_dimension(out, type, elements, dim + 1, next);
			continue;
		}
		if (elements->nulls[*next])
			buffer_put_literal(out, "null");
		else
			write_json(out, type, elements->values[*next]);
		++*next;
	}
	buffer_put_char(out, ']');
}

static void
write_array(StringInfo out, const SqlType *type, Datum value)
{
	Elements elements = elements_of_datum(type, value);
	int next = 0;

	write_dimension(out, type->element, &elements, 0, &next);
}

void
write_json_row(StringInfo out, const RowShape *shape, const Datum *values, const bool *nulls)
{
	buffer_put_char(out, '{');
	for (int i = 0; i < shape->count; i++)
	{
		const RowColumn *column = &shape->columns[i];

		if (i > 0)
			buffer_put_char(out, ',');
		buffer_put(out, column->json_label.data, column->json_label.len);
		if (nulls[column->index])
			buffer_put_literal(out, "null");
		else
			write_json(out, column->type, values[column->index]);
	}
	buffer_put_char(out, '}');
}

static void
write_composite(StringInfo out, Datum value)
{
	RowValues row = row_of_datum(value);

	check_stack_depth();
	write_json_row(out, row.shape, row.values, row.nulls);
	pfree(row.values);
}

static void
write_other(StringInfo out, const SqlType *type, Datum value)
{
	int start = out->len;

	if (type->json_cast != NULL)
		write_text(out, sql_type(JSONOID), call_in_fixed_style(type->json_cast, value));
	else
	{
		write_text(out, type, value);
		quote_since(out, start);
	}
}

void
write_json(StringInfo out, const SqlType *type, Datum value)
{
	switch (type->kind)
	{
		case KIND_TEXT:
			write_json_string(out, bytes_of_varlena(value));
			break;
		case KIND_JSON:
		case KIND_BOOL:
		case KIND_INT2:
		case KIND_INT4:
		case KIND_INT8:
		case KIND_MONEY:
			write_text(out, type, value);
			break;
		case KIND_FLOAT4:
		case KIND_FLOAT8:
		case KIND_NUMERIC:
			write_number(out, type, value);
			break;
		case KIND_UUID:
			buffer_put_char(out, '"');
			write_text(out, type, value);
			buffer_put_char(out, '"');
			break;
		case KIND_DATE:
		case KIND_TIMESTAMP:
		case KIND_TIMESTAMPTZ:
			write_datetime(out, type, value);
			break;
		case KIND_JSONB:
			write_jsonb(out, &DatumGetJsonbP(value)->root);
			break;
		case KIND_ARRAY:
			write_array(out, type, value);
			break;
		case KIND_ROW:
			write_composite(out, value);
			break;
		default:
			write_other(out, type, value);
	}
}
