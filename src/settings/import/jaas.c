/* The grammar is that of Kafka's JaasConfig, which reads with java.io.StreamTokenizer. */
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "settings/import/jaas.h"

#define NO_BREAK_SPACE "\xC2\xA0"

typedef struct Scanner
{
	const char *next;
	char *out; /* room for the tokens' text */
} Scanner;

static void
skip_space(Scanner *scanner)
{
	for (;;)
	{
		const char *p = scanner->next + strspn(scanner->next, " \t\f\r\n");
		const char *comment_end = strncmp(p, "/*", 2) == 0 ? strstr(p + 2, "*/") : NULL;

		if (comment_end != NULL)
			p = comment_end + 2;
		else if (strncmp(p, "//", 2) == 0)
			p += strcspn(p, "\r\n");
		else if (strncmp(p, NO_BREAK_SPACE, 2) == 0)
			p += 2;
		else if (p[0] == '\\' && (p[1] == '\n' || p[1] == '\r'))
			p++; /* left over from a properties file */
		if (p == scanner->next)
			return;
		scanner->next = p;
	}
}

static bool
accept_symbol(Scanner *scanner, char symbol)
{
	skip_space(scanner);
	if (*scanner->next != symbol)
		return false;
	scanner->next++;
	return true;
}

/* NULL if there is none.  Only ASCII, so that typographic quotes cannot end up in a password. */
static const char *
read_word(Scanner *scanner)
{
	char *word = scanner->out;

	skip_space(scanner);
	for (const char *p = scanner->next; *p > ' ' && *p < 0x7F && strchr("=;\"'\\", *p) == NULL; p++)
		*scanner->out++ = *scanner->next++;
	if (scanner->out == word)
		return NULL;
	*scanner->out++ = '\0';
	return word;
}

/* Reads what follows a backslash.  False if it stands for a zero byte or is missing. */
static bool
read_escape(Scanner *scanner)
{
	static const char letters[] = "abfnrtv";
	const char *p = scanner->next;
	int digits = *p <= '3' ? 3 : 2;
	unsigned code = 0;

	while (digits-- > 0 && *p >= '0' && *p <= '7')
		code = code * 8 + (unsigned) (*p++ - '0');
	if (p == scanner->next && *p != '\0')
	{
		const char *letter = strchr(letters, *p);

		code = (unsigned char) (letter != NULL ? "\a\b\f\n\r\t\v"[letter - letters] : *p);
		p++;
	}
	else if (code >= 0x80)
	{
		*scanner->out++ = (char) (0xC0 | code >> 6);
		code = 0x80 | (code & 0x3F);
	}
	*scanner->out++ = (char) code;
	scanner->next = p;
	return code != 0;
}

static const char *
read_quoted(Scanner *scanner)
{
	char *value = scanner->out;
	char quote = *scanner->next++;

	while (*scanner->next != quote)
	{
		char c = *scanner->next++;

		if (c == '\0' || c == '\r' || c == '\n' || (c == '\\' && !read_escape(scanner)))
			return NULL;
		if (c != '\\')
			*scanner->out++ = c;
	}
	scanner->next++;
	*scanner->out++ = '\0';
	return value;
}

static const char *
read_option(Scanner *scanner, JaasOption *option)
{
	option->name = read_word(scanner);
	if (option->name == NULL || !accept_symbol(scanner, '='))
		return "An option is not of the form name=\"value\".";
	skip_space(scanner);
	if (*scanner->next == '"' || *scanner->next == '\'')
	{
		option->value = read_quoted(scanner);
		return option->value == NULL ? "A quoted value is not closed on its line." : NULL;
	}
	option->value = read_word(scanner);
	return option->value == NULL ? "A value is missing, or is not in plain quotes." : NULL;
}

static bool
is_control_flag(const char *word)
{
	return strcasecmp(word, "required") == 0 || strcasecmp(word, "requisite") == 0 ||
		   strcasecmp(word, "sufficient") == 0 || strcasecmp(word, "optional") == 0;
}

static const char *
read_entry(Scanner *scanner, Jaas *jaas)
{
	jaas->module = read_word(scanner);
	if (jaas->module == NULL)
		return "It does not begin with the class of a login module.";

	const char *flag = read_word(scanner);

	if (flag == NULL || !is_control_flag(flag))
		return "The login module is not followed by \"required\".";
	while (!accept_symbol(scanner, ';'))
	{
		if (*scanner->next == '\0')
			return "It does not end with a semicolon.";
		if (jaas->option_count == JAAS_MAX_OPTIONS)
			return "It has too many options.";

		const char *error = read_option(scanner, &jaas->options[jaas->option_count]);

		if (error != NULL)
			return error;
		jaas->option_count++;
	}
	skip_space(scanner);
	return *scanner->next == '\0' ? NULL : "Something follows the closing semicolon.";
}

void
jaas_parse(const char *text, Jaas *jaas)
{
	Scanner scanner = {text, jaas->strings};

	jaas->option_count = 0;
	jaas->error = read_entry(&scanner, jaas);
}
