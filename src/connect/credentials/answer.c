#include "postgres.h"

#include <ctype.h>

#include "utils/builtins.h"

#include "connect/credentials/answer.h"

char *
json_text_member(const char *json, const char *name)
{
	LOCAL_FCINFO(call, 2);
	MemoryContext caller = CurrentMemoryContext;
	char *volatile member = NULL;

	InitFunctionCallInfoData(*call, NULL, 2, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){.value = CStringGetTextDatum(json)};
	call->args[1] = (NullableDatum){.value = CStringGetTextDatum(name)};

	/* The parser holds nothing but memory, so its errors need no subtransaction. */
	PG_TRY();
	{
		Datum result = json_object_field_text(call);

		member = call->isnull ? NULL : TextDatumGetCString(result);
	}
	PG_CATCH();
	{
		int code = geterrcode();

		if (ERRCODE_TO_CATEGORY(code) != ERRCODE_DATA_EXCEPTION &&
			code != ERRCODE_STATEMENT_TOO_COMPLEX && code != ERRCODE_FEATURE_NOT_SUPPORTED)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
	}
	PG_END_TRY();
	return member;
}

char *
xml_element_text(const char *xml, const char *name)
{
	const char *tag = psprintf("<%s>", name);
	const char *start = strstr(xml, tag);

	if (start == NULL)
		return NULL;
	start += strlen(tag);
	start += strspn(start, " ");
	return pnstrdup(start, strcspn(start, "< "));
}

char *
plain_text(const char *data, int len)
{
	char *text = palloc(len + 1);

	for (int i = 0; i < len; i++)
	{
		unsigned char c = data[i];

		text[i] = (char) (c >= ' ' && c <= '~' ? c : c < ' ' && isspace(c) ? ' ' : '?');
	}
	while (len > 0 && text[len - 1] == ' ')
		len--;
	text[len] = '\0';
	return text + strspn(text, " ");
}
