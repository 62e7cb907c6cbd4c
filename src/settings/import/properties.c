#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "settings/import/properties.h"

#define BLANKS " \t\f"
#define LINE_ENDS "\r\n"

/* The length of the no-break space, zero-width space or byte-order mark at p, or 0. */
static size_t
invisible_at(const char *p)
{
	static const char *const invisibles[] = {"\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"};

	for (size_t i = 0; i < sizeof(invisibles) / sizeof(*invisibles); i++)
		if (strncmp(p, invisibles[i], strlen(invisibles[i])) == 0)
			return strlen(invisibles[i]);
	return 0;
}

static size_t
blanks_at(const char *text)
{
	const char *p = text;

	for (;;)
	{
		size_t step = strspn(p, BLANKS) + invisible_at(p + strspn(p, BLANKS));

		if (step == 0)
			return (size_t) (p - text);
		p += step;
	}
}

char *
trim_pasted(char *text)
{
	char *start = NULL;
	char *end = text;

	for (char *p = text; *p != '\0';)
	{
		size_t skip = (unsigned char) *p <= ' ' ? 1 : invisible_at(p);

		if (skip == 0)
		{
			start = start != NULL ? start : p;
			end = p + 1;
		}
		p += skip > 0 ? skip : 1;
	}
	*end = '\0';
	if (start != NULL)
		memmove(text, start, (size_t) (end - start) + 1);
	return text;
}

static bool
at_line_end(const char *p)
{
	return *p == '\0' || *p == '\r' || *p == '\n';
}

/* Moves from the end of a line to the first character of the next that is not blank. */
static void
next_line(PropertiesReader *reader)
{
	if (*reader->next == '\r')
		reader->next++;
	if (*reader->next == '\n')
		reader->next++;
	reader->next += blanks_at(reader->next);
	reader->next_line++;
}

/* Java takes "\ " for an escaped space, and the rest of the value for other properties. */
static bool
has_blank_after_continuation(const char *line, size_t length)
{
	size_t end = length;
	size_t backslashes = 0;

	while (end > 0 && strchr(BLANKS, line[end - 1]) != NULL)
		end--;
	while (backslashes < end && line[end - 1 - backslashes] == '\\')
		backslashes++;
	return end < length && backslashes % 2 == 1;
}

/* Reads a line and those that continue it. */
static char *
join_lines(PropertiesReader *reader)
{
	char *joined = reader->next;
	size_t total = 0;

	for (;;)
	{
		const char *line = reader->next;
		size_t length = strcspn(line, LINE_ENDS);
		size_t backslashes = 0;

		if (has_blank_after_continuation(line, length))
		{
			reader->line = reader->next_line;
			reader->error = "White space follows the backslash that should continue the line.";
		}
		while (backslashes < length && line[length - 1 - backslashes] == '\\')
			backslashes++;
		memmove(joined + total, line, length - backslashes % 2);
		total += length - backslashes % 2;
		reader->next += length;
		next_line(reader);
		if (backslashes % 2 == 0)
			break;
	}
	joined[total] = '\0';
	return joined;
}

/* The UTF-16 unit of the \uXXXX at p, or -1. */
static int32_t
unit_at(const char *p)
{
	char digits[5] = "";

	if (p[0] != '\\' || p[1] != 'u')
		return -1;
	strncat(digits, p + 2, 4);
	return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t) strtol(digits, NULL, 16) : -1;
}

static char *
put_utf8(char *out, uint32_t code)
{
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	*out++ = (char) (more == 0 ? code : (0xFF80U >> more) | (code >> (6 * more)));
	while (more-- > 0)
		*out++ = (char) (0x80 | ((code >> (6 * more)) & 0x3F));
	return out;
}

/* Works in place, since no escape is shorter than what it stands for. */
static bool
unescape(char *text)
{
	static const char letters[] = "tnrf";
	char *out = text;

	for (const char *p = text; *p != '\0';)
	{
		if (p[0] != '\\' || p[1] == '\0')
			*out++ = *p++;
		else if (p[1] != 'u')
		{
			const char *letter = strchr(letters, p[1]);

			*out++ = *(letter != NULL ? &"\t\n\r\f"[letter - letters] : p + 1);
			p += 2;
		}
		else
		{
			int32_t code = unit_at(p);

			if (code >= 0xD800 && code < 0xDC00 && (unit_at(p + 6) & ~0x3FF) == 0xDC00)
			{
				p += 6;
				code = 0x10000 + ((code & 0x3FF) << 10) + (unit_at(p) & 0x3FF);
			}
			if (code <= 0 || (code >= 0xD800 && code < 0xE000))
				return false;
			out = put_utf8(out, (uint32_t) code);
			p += 6;
		}
	}
	*out = '\0';
	return true;
}

/* Cuts the line after its name, and returns its value. */
static char *
split_line(char *line)
{
	char *end = line;

	while (*end != '\0' && strchr("=:" BLANKS, *end) == NULL && invisible_at(end) == 0)
		end += end[0] == '\\' && end[1] != '\0' ? 2 : 1;

	char *value = end + blanks_at(end);

	if (*value == '=' || *value == ':')
		value++;
	*end = '\0';
	return value;
}

PropertiesReader
properties_reader(char *text)
{
	return (PropertiesReader){.next = text + blanks_at(text), .next_line = 1};
}

static void
skip_comments(PropertiesReader *reader)
{
	while (*reader->next != '\0')
	{
		/* A line that is only a backslash continues nothing. */
		bool empty =
			at_line_end(reader->next) || (*reader->next == '\\' && at_line_end(reader->next + 1));

		if (!empty && *reader->next != '#' && *reader->next != '!')
			return;
		reader->next += strcspn(reader->next, LINE_ENDS);
		next_line(reader);
	}
}

bool
properties_next(PropertiesReader *reader, char **name, char **value)
{
	skip_comments(reader);
	if (*reader->next == '\0' || reader->error != NULL)
		return false;
	reader->line = reader->next_line;
	*name = join_lines(reader);
	*value = split_line(*name);
	if (!unescape(*name) || !unescape(*value))
		reader->error = "\\u is not followed by the four hexadecimal digits of a character. A "
						"backslash that is meant literally must be doubled.";
	trim_pasted(*name);
	trim_pasted(*value);
	return reader->error == NULL;
}
