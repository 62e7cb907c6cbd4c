/*
 * A libpq connection to the database that source.url names.  Every wait can be interrupted, and
 * every failure raises an error, after which the link is of no more use.  None of this needs a
 * transaction.
 */
#ifndef CONNECT_SOURCE_LINK_H
#define CONNECT_SOURCE_LINK_H

#include "base/bytes.h"
#include "settings/settings.h"

typedef struct SourceLink SourceLink;

/* Tries each host of the URL in turn.  The link is closed with the current memory context. */
extern SourceLink *source_link_open(const Settings *settings);

/* "host:port/database" for each host of the URL, as a SQL expression for an array. */
extern const char *source_link_addresses(const SourceLink *link);

/* Sends statements in one message, which a pooler in transaction mode keeps on one connection. */
extern void source_link_send(SourceLink *link, const char *statements, int timeout_seconds);

/* Skips to the next result with rows.  Gives the columns of its first, in the current context. */
extern void source_link_read_row(SourceLink *link, int count, char **columns);

/* Skips to a COPY TO STDOUT, whose rows are valid until the next is read.  Null at its end. */
extern void source_link_await_copy(SourceLink *link);
extern Bytes source_link_read_copy(SourceLink *link);

/* Skips all other results.  If this returns, each commit among the statements is replicated. */
extern void source_link_finish(SourceLink *link);

#endif
