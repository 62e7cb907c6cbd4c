#include "postgres.h"

#include <ctype.h>

#include "connect/credentials/answer.h"
#include "pg/parse_json.h"

char *
json_text_member(const char *json, const char *name)
{
	JsonbValue root;
	JsonbValue *member =
		try_parse_json(bytes_of_string(json), &root) ? json_member(&root, name) : NULL;

	if (member != NULL && member->type == jbvNumeric)
		return numeric_normalize(member->val.numeric);
	return json_string_member(&root, name);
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
