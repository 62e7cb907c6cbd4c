/*
 * A survey notes which writers are at work and only then takes its snapshot.  So a position that is
 * not in flight, and has no row of a live transaction, is dead: nothing can commit there any more.
 * Any other position that the snapshot cannot see is a gap.
 */
#include "publisher/extent.h"

/* Planning reads a row for each, in one go. */
#define MAX_TRANSACTIONS 65536

typedef struct Planner
{
	Store *store;
	Survey survey;
	int next_in_flight;
	int64_t max_bytes;
	int transactions;
	Extent *extent;
} Planner;

static void
include(Planner *planner, const SurveyedTransaction *transaction)
{
	Extent *extent = planner->extent;

	extent->messages += transaction->header.messages;
	extent->bytes += transaction->header.bytes;
	extent->is_full =
		extent->bytes >= planner->max_bytes || ++planner->transactions == MAX_TRANSACTIONS;
}

/* Steps through the in-flight positions; must be asked in ascending order. */
static int64_t
in_flight_from(Planner *planner, int64_t position)
{
	const Survey *survey = &planner->survey;

	while (planner->next_in_flight < survey->in_flight_count &&
		   survey->in_flight[planner->next_in_flight] < position)
		planner->next_in_flight++;
	return planner->next_in_flight < survey->in_flight_count
			   ? survey->in_flight[planner->next_in_flight]
			   : INT64_MAX;
}

static void
plan_gap(Planner *planner, int64_t position)
{
	store_seek_transactions(planner->store, position, position);

	const SurveyedTransaction *transaction = store_next_transaction(planner->store);

	if (transaction && transaction->committed)
		include(planner, transaction);
	else if (transaction || in_flight_from(planner, position) == position)
		return;
	cursor_remove_gap(&planner->extent->end, position);
}

/* Makes gaps of the writers between two positions that have no row yet. */
static bool
add_gaps_in_flight(Planner *planner, int64_t after, int64_t before)
{
	for (int64_t position = in_flight_from(planner, after + 1); position < before;
		 position = in_flight_from(planner, position + 1))
		if (!cursor_add_gap(&planner->extent->end, position))
			return false;
	return true;
}

static void
plan_above_high_water(Planner *planner)
{
	Cursor *end = &planner->extent->end;
	int64_t last_committed = end->high_water;
	const SurveyedTransaction *transaction;

	store_seek_transactions(planner->store, end->high_water + 1, planner->survey.next_position - 1);
	while (!planner->extent->is_full && (transaction = store_next_transaction(planner->store)))
	{
		int64_t previous = end->high_water;

		end->high_water = transaction->position;
		if (!add_gaps_in_flight(planner, previous, transaction->position))
			break;
		if (transaction->committed)
		{
			include(planner, transaction);
			last_committed = transaction->position;
		}
		else if (!cursor_add_gap(end, transaction->position))
			break;
	}
	cursor_clip(end, last_committed);
}

bool
extent_plan(Store *store, const Cursor *from, int64_t max_bytes, Extent *extent)
{
	Planner planner = {.store = store, .max_bytes = max_bytes, .extent = extent};

	if (!store_survey(store, &planner.survey))
		return false;
	cursor_copy(&extent->end, from);
	extent->end.round++;
	extent->messages = extent->bytes = 0;
	extent->is_full = false;

	/* A cursor has room for one partial position, so that one is finished first, and alone. */
	if (from->partial.position != 0)
	{
		plan_gap(&planner, from->partial.position);
		extent->is_full = true;
		return extent->end.partial.position == 0;
	}
	for (int i = 0; i < from->gap_count && !extent->is_full; i++)
		plan_gap(&planner, from->gaps[i]);
	if (!extent->is_full)
		plan_above_high_water(&planner);
	return extent->messages > 0 && store_survey_is_current(store);
}

/* Whether another server wrote the transaction, at a position that the cursor's server used too. */
static bool
is_from_other_history(const SurveyedTransaction *transaction, const Cursor *kafka)
{
	return transaction->position >= kafka->first_position &&
		   transaction->header.incarnation != kafka->incarnation;
}

bool
extent_reaches(Store *store, const Cursor *receipt, const Cursor *kafka)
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
	bool has_lost_commits = !is_own && !extent_reaches(store, receipt, kafka);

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
extent_adopt(Store *store, Cursor *receipt, const Cursor *kafka)
{
	Cursor adopted;

	/* An incarnation makes a receipt durable before it publishes, so ours would name it. */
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
