/* SQL values as text, the same whatever the session's settings say. */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/uuid.h"

#include "serialize/buffer.h"
#include "serialize/text.h"

#define UUID_TEXT_LEN 36

/* The variables behind the settings that output functions read. */
typedef struct OutputStyle
{
	int date_style;
	int interval_style;
	int float_digits;
	int bytea_format;
	pg_tz *zone;
} OutputStyle;

static OutputStyle
swap_output_style(OutputStyle style)
{
	OutputStyle previous = {DateStyle, IntervalStyle, extra_float_digits, bytea_output,
							session_timezone};

	DateStyle = style.date_style;
	IntervalStyle = style.interval_style;
	extra_float_digits = style.float_digits;
	bytea_output = style.bytea_format;
	session_timezone = style.zone;
	return previous;
}

/* Going through the GUC machinery would cost many times what most output functions do. */
Datum
call_in_fixed_style(FmgrInfo *function, Datum value)
{
	static pg_tz *utc;
	Datum result;

	if (utc == NULL)
		utc = pg_tzset("GMT");

	OutputStyle session = swap_output_style(
		(OutputStyle){USE_ISO_DATES, INTSTYLE_POSTGRES, 1, BYTEA_OUTPUT_HEX, utc});

	PG_TRY();
	{
		result = FunctionCall1(function, value);
	}
	PG_FINALLY();
	{
		swap_output_style(session);
	}
	PG_END_TRY();
	return result;
}

static void
write_cstring(StringInfo out, Datum datum)
{
	char *string = DatumGetCString(datum);

	buffer_put(out, string, (int) strlen(string));
}

static void
write_object_name(StringInfo out, const SqlType *type, Datum value)
{
	int level = NewGUCNestLevel();

	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	set_config_option("quote_all_identifiers", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	write_cstring(out, FunctionCall1(type->output, value));
	AtEOXact_GUC(true, level);
}

static void
write_uuid(StringInfo out, const pg_uuid_t *uuid)
{
	static const char digits[] = "0123456789abcdef";
	char *next = buffer_room(out, UUID_TEXT_LEN);

	for (int i = 0; i < UUID_LEN; i++)
	{
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*next++ = '-';
		*next++ = digits[uuid->data[i] >> 4];
		*next++ = digits[uuid->data[i] & 0xf];
	}
	out->len += UUID_TEXT_LEN;
}

void
write_integer(StringInfo out, int64 value)
{
	char *next = buffer_room(out, MAXINT8LEN + 1);

	out->len += pg_lltoa(value, next);
}

void
write_text(StringInfo out, const SqlType *type, Datum value)
{
	Bytes contents;
	char *next;

	switch (type->kind)
	{
		case KIND_TEXT:
		case KIND_JSON:
			contents = bytes_of_varlena(value);
			buffer_put(out, contents.data, contents.len);
			break;
		case KIND_BOOL:
			write_cstring(out, CStringGetDatum(DatumGetBool(value) ? "true" : "false"));
			break;
		case KIND_INT2:
			write_integer(out, DatumGetInt16(value));
			break;
		case KIND_INT4:
			write_integer(out, DatumGetInt32(value));
			break;
		case KIND_INT8:
			write_integer(out, DatumGetInt64(value));
			break;
		case KIND_FLOAT4:
			next = buffer_room(out, FLOAT_SHORTEST_DECIMAL_LEN);
			out->len += float_to_shortest_decimal_bufn(DatumGetFloat4(value), next);
			break;
		case KIND_FLOAT8:
			next = buffer_room(out, DOUBLE_SHORTEST_DECIMAL_LEN);
			out->len += double_to_shortest_decimal_bufn(DatumGetFloat8(value), next);
			break;
		case KIND_NUMERIC:
			write_cstring(out, DirectFunctionCall1(numeric_out, value));
			break;
		case KIND_MONEY:
			write_cstring(
				out, DirectFunctionCall1(numeric_out, DirectFunctionCall1(cash_numeric, value)));
			break;
		case KIND_UUID:
			write_uuid(out, DatumGetUUIDP(value));
			break;
		case KIND_JSONB:
		case KIND_ARRAY:
		case KIND_ROW:
			write_json(out, type, value);
			break;
		case KIND_OBJECT_NAME:
			write_object_name(out, type, value);
			break;
		default:
			write_cstring(out, call_in_fixed_style(type->output, value));
	}
}
