/*
 * What a gateway stores about its source, and about each batch that it has pulled.  A batch is one
 * transaction here.  Its row is written in that transaction, and stays until the source has deleted
 * all of its messages.
 */
#ifndef OUTBOX_GATEWAY_H
#define OUTBOX_GATEWAY_H

#include "utils/uuid.h"

#include "format/cursor.h"

typedef struct StoredSource
{
	bool has_term;
	pg_uuid_t term;		 /* under which the batches were pulled */
	char *doubted_at;	 /* not NULL: the addresses at which the source looks like a copy */
	int64 doubted_token; /* the activation's then; resume() changes it */
} StoredSource;

/* False if the source has never answered. */
extern bool stored_source_read(int producer, StoredSource *source);
extern void stored_source_write(int producer, const StoredSource *source);

/* Makes the source's identity the producer's. */
extern void stored_source_adopt_identity(int producer, const pg_uuid_t *identity);

/* Everything below needs an active snapshot, which it may replace.  A list of batches is the text
 * of an array. */

/* Writes what the transaction has staged, and the batch's row. */
extern void batch_store(int producer, const pg_uuid_t *batch, int64 bytes);

/* How many held messages have ever been released for certain, or discarded; -1 if unknown. */
extern int64 batches_unheld_count(int producer);

/* Of the batches that the relay has not dealt with yet. */
extern int64 batches_pending_bytes(int producer, bool *has_unreported);

/* Those of the list that have no row, in its order, as a list of pg_uuid_t. */
extern List *batches_not_stored(int producer, const char *claimed);

/* Whether a batch that the relay has not dealt with is missing from the list. */
extern bool batches_outlive_claim(int producer, const char *claimed);

/* Deletes the rows of the batches that are not in the list.  Their messages stay. */
extern void batches_disown_others(int producer, const char *claimed);

/*
 * Deletes all batches with their messages, and perhaps those kept for suspect partitions.  False if
 * there were none.  The relay must be waiting for a term check.
 */
extern bool batches_drop(int producer, bool with_suspects);

/* What the source can be told.  Each field is the text of an array. */
typedef struct BatchReport
{
	char *batches; /* of which Kafka has every message, or the user has discarded it, */
	char *counts;  /* but for so many, */
	char *held;	   /* which have these ids */
	char *errors;
	bool is_complete;
} BatchReport;

/*
 * False if there is no news.  Only with `of_held` does it look again at batches reported before.
 * With `awaits_markers` it leaves out what Kafka could still lose by dropping a transaction's
 * marker.
 */
extern bool batches_prepare_report(int producer, bool of_held, bool awaits_markers,
								   BatchReport *report);
extern void batches_note_report(int producer, const BatchReport *report);

#endif
