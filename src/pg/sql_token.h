/*
 * Splits SQL into tokens where the server's own lexer cannot be used, because that raises errors.
 * It accepts any text.  An operator comes as its single characters.
 */
#ifndef PG_SQL_TOKEN_H
#define PG_SQL_TOKEN_H

typedef struct SqlToken
{
	const char *start;
	int length; /* 0 at the end of the text */
	bool is_escape_string;
} SqlToken;

/* Skips white space and comments.  For the first token, pass one that has only a start. */
extern SqlToken sql_token_next(SqlToken previous);

/* Whether it is this punctuation, or this lower-case word in any case or in double quotes. */
extern bool sql_token_is(SqlToken token, const char *word);

/* The name that it spells as an identifier. */
extern char *sql_token_name(SqlToken token);

/* The length of the $tag$ at the start of the text, or 0. */
extern int sql_dollar_tag_length(const char *text);

/* Past the end of the string or identifier whose opening quote is at the start of the text. */
extern const char *sql_quoted_end(const char *text, bool has_escapes);

#endif
