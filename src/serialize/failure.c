/* Why a value cannot be encoded. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "serialize/buffer.h"
#include "serialize/failure.h"
#include "serialize/text.h"

#define SHOWN_LEN 80

bool
fail(Failure *failure, int sqlstate, const char *format, ...)
{
	char reason[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);

	int len = pg_mbcliplen(reason, (int) strlen(reason), sizeof(reason) - 1);

	*failure = (Failure){sqlstate, pnstrdup(reason, len), NULL};
	return false;
}

bool
fail_in_field(Failure *failure, const char *name)
{
	failure->field = failure->field == NULL ? name : psprintf("%s.%s", name, failure->field);
	return false;
}

bool
fail_to_convert(Failure *failure)
{
	return fail(failure, ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
				"text in encoding \"%s\" has bytes with no equivalent in UTF-8",
				GetDatabaseEncodingName());
}

bool
fail_dimensions(Failure *failure, int ndim)
{
	return fail(failure, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
				"the array has %d dimensions, and the schema has one", ndim);
}

bool
run_within_limits(FallibleWork work, void *argument, Failure *failure)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;
	volatile bool succeeded = false;

	PG_TRY();
	{
		succeeded = work(argument, failure);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
		fail(failure, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "it is too large, or nested too deeply");
	}
	PG_END_TRY();
	return succeeded;
}

char *
shown_text(Bytes text)
{
	int len = pg_mbcliplen(text.data, text.len, SHOWN_LEN);

	return psprintf("%.*s%s", len, text.data, len < text.len ? "..." : "");
}

char *
shown_value(const SqlType *type, Datum value)
{
	StringInfoData text;

	initStringInfo(&text);
	write_text(&text, type, value);
	return shown_text(buffer_since(&text, 0));
}
