/*
 * Whether Kafka's cursor may be believed.  After a failover or a restore it can name positions that
 * this database has handed out again, to other transactions.  See "The same history" in
 * docs/architecture.md.
 */
#include "publisher/plan.h"

/* Whether another server wrote the transaction, at a position that the cursor's server used too. */
static bool
is_from_other_history(const SurveyedTransaction *transaction, const Cursor *kafka)
{
	return transaction->position >= kafka->first_position &&
		   transaction->header.incarnation != kafka->incarnation;
}

bool
has_last_published(Store *store, const Cursor *receipt, const Cursor *kafka)
{
	Survey survey;

	if (kafka->high_water <= receipt->high_water)
		return true;

	/* A round ends with a transaction or, if it was cut short, just before one. */
	(void) store_survey(store, &survey);
	store_seek_transactions(store, kafka->high_water, kafka->high_water + 1);

	const SurveyedTransaction *last = store_next_transaction(store);

	return last && !is_from_other_history(last, kafka);
}

/*
 * After a failover or a restore, Kafka's cursor may reach positions that this database lost and has
 * handed out again.  It may keep only those that its own incarnation, or an earlier one, wrote.
 */
static Adoption
clip_to_shared_history(Store *store, const Cursor *receipt, Cursor *kafka)
{
	int64_t own_first_position;
	Survey survey;
	Span span = {.last_position = 0};
	bool is_own = store_incarnation(store, &own_first_position) == kafka->incarnation;
	bool has_lost_commits = !is_own && !has_last_published(store, receipt, kafka);

	if (!is_own)
		cursor_clip(kafka, own_first_position - 1);
	if (!store_survey(store, &survey))
		return ADOPTION_NOT_NOW;

	while (cursor_next_span(receipt, kafka, span.last_position, &span))
	{
		const SurveyedTransaction *transaction;

		store_seek_transactions(store, span.start.position, span.last_position);
		while ((transaction = store_next_transaction(store)))
		{
			if (is_from_other_history(transaction, kafka))
			{
				cursor_clip(kafka, transaction->position - 1);
				return ADOPTION_DONE;
			}

			/*
			 * The cursor's server may have rolled back a transaction that came to us as prepared,
			 * whatever has become of it here since.  A restart forgets which those were, so after
			 * lost commits any prepared transaction may be one.
			 */
			if (!transaction->committed || (!is_own && transaction->was_prepared_at_startup) ||
				(has_lost_commits && transaction->header.prepared))
				return ADOPTION_UNSAFE;
		}
	}
	return ADOPTION_DONE;
}

Adoption
adopt_cursor(Store *store, Cursor *receipt, const Cursor *kafka)
{
	Cursor adopted;

	/* Before it publishes, an incarnation writes a durable receipt.  Ours must be from the same. */
	if (kafka->incarnation != receipt->incarnation || kafka->round <= receipt->round)
		return ADOPTION_NOT_NEEDED;
	if (kafka->hold_round != receipt->hold_round && !store_has_seal(store, kafka->hold_round))
		return ADOPTION_UNSAFE;

	cursor_copy(&adopted, kafka);

	Adoption adoption = clip_to_shared_history(store, receipt, &adopted);

	if (adoption == ADOPTION_DONE)
		cursor_copy(receipt, &adopted);
	return adoption;
}
