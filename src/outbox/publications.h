/* Publications that include the extension's tables, which their subscribers may not have. */
#ifndef OUTBOX_PUBLICATIONS_H
#define OUTBOX_PUBLICATIONS_H

#include "nodes/pg_list.h"

#define PUBLICATION_PROBLEM                                                                        \
	"publication \"%s\" includes the tables of kproducer, so a subscriber without them stops at "  \
	"their first change"
#define PUBLICATION_REMEDY                                                                         \
	"Publish only your own tables, with FOR TABLES IN SCHEMA or FOR TABLE. Or run CREATE "         \
	"EXTENSION kproducer and ALTER SUBSCRIPTION ... REFRESH PUBLICATION on each subscriber."

/* Their names, as String nodes. */
extern List *publications_of_extension(void);

#endif
