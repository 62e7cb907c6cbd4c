/* One statement may discard a million messages by id, so each transaction's are summed up. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "outbox/discard/log.h"

#define LINE_SIZE 512

typedef struct Total
{
	char line[LINE_SIZE]; /* all but the count */
	int64 count;
} Total;

typedef struct Level
{
	struct Level *outer;
	int nesting; /* of the subtransaction */
	HTAB *totals;
} Level;

void (*given_up_hook)(const char *producer, Bytes topic);

static Level *innermost; /* in TopTransactionContext */

static bool
add(int nesting, const char *line, int64 count)
{
	if (innermost == NULL || innermost->nesting < nesting)
	{
		HASHCTL control = {
			.keysize = LINE_SIZE, .entrysize = sizeof(Total), .hcxt = TopTransactionContext};
		Level *level = MemoryContextAlloc(TopTransactionContext, sizeof(Level));

		*level = (Level){innermost, nesting,
						 hash_create("kproducer discarded", 1, &control,
									 HASH_ELEM | HASH_STRINGS | HASH_CONTEXT)};
		innermost = level;
	}

	bool is_known;
	Total *total = hash_search(innermost->totals, line, HASH_ENTER, &is_known);

	total->count = (is_known ? total->count : 0) + count;
	return !is_known;
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *argument)
{
	Level *ending = innermost;
	HASH_SEQ_STATUS scan;
	const Total *total;

	if (ending == NULL || ending->nesting < GetCurrentTransactionNestLevel() ||
		(event != SUBXACT_EVENT_PRE_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB))
		return;
	innermost = ending->outer;
	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
	{
		hash_seq_init(&scan, ending->totals);
		while ((total = hash_seq_search(&scan)))
			add(ending->nesting - 1, total->line, total->count);
	}
	hash_destroy(ending->totals);
	pfree(ending);
}

/* Before the commit, so that no crash leaves a discard without its line. */
static void
on_transaction(XactEvent event, void *argument)
{
	HASH_SEQ_STATUS scan;
	const Total *total;

	if (innermost && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
	{
		hash_seq_init(&scan, innermost->totals);
		while ((total = hash_seq_search(&scan)))
			ereport(LOG, errmsg_internal("%s: %lld", total->line, (long long) total->count),
					errhidestmt(true));
	}
	innermost = NULL;
}

bool
log_given_up(const char *verb, const char *producer, Bytes topic, int64 count)
{
	static bool has_callbacks;
	char line[LINE_SIZE];

	if (count == 0)
		return false;
	if (!has_callbacks)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		has_callbacks = true;
	}
	snprintf(line, sizeof(line),
			 "kproducer \"%s\": role \"%s\" %s undelivered messages of topic \"%.*s\"", producer,
			 GetUserNameFromId(GetOuterUserId(), false), verb, topic.len, topic.data);
	if (given_up_hook != NULL)
		given_up_hook(producer, topic);
	return add(GetCurrentTransactionNestLevel(), line, count);
}
