/*
 * What a gateway asks of the SQL edition (sql/portable/kproducer.sql).  The source is not trusted:
 * each answer is checked.  Any failure raises an error.
 */
#ifndef CONNECT_SOURCE_H
#define CONNECT_SOURCE_H

#include "connect/source_link.h"
#include "send/pulled.h"

typedef struct Source
{
	SourceLink *link;
	const char *producer; /* its name, as a SQL literal */
	pg_uuid_t connection; /* from source_attach() */
	StringInfoData bookmark;
} Source;

/* Connects, and checks the SQL edition's version and the grants.  It writes nothing. */
extern Source *source_open(const Producer *producer);

/*
 * False if the source was pulled at other addresses, and so may be a copy of the real one.  With
 * `is_moved` it is taken for the real one.
 */
extern bool source_identify(Source *source, bool is_moved, pg_uuid_t *identity);

/*
 * From now on only this connection can claim.  If the term is not the source's, which NULL never
 * is, this either takes over under a new term or returns false.  `batches` gets the ids of those
 * that are claimed, in order, as the text of an array.
 */
extern bool source_attach(Source *source, const pg_uuid_t *term, bool may_take_over,
						  pg_uuid_t *new_term, const char **batches);

typedef enum Claim
{
	CLAIM_SUPERSEDED, /* another gateway has attached */
	CLAIM_NOTHING,
	CLAIM_MADE
} Claim;

/* After CLAIM_MADE, and after source_copy(), call source_next_message() until it returns false. */
extern Claim source_claim(Source *source, const pg_uuid_t *batch, bool *has_more);
extern void source_copy(Source *source, const pg_uuid_t *batch);

/* The message is valid until the next call.  The batch is complete and durable only at false. */
extern bool source_next_message(Source *source, PulledMessage *message);

/* Deletes the messages of these batches, but for the held ones.  Each argument is an array's text.
 */
extern void source_finish(Source *source, const char *batches, const char *held,
						  const char *errors);

#endif
