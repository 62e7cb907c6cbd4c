/*
 * Plans a round: moves the cursor over the transactions that have committed.
 *
 * A position that the snapshot cannot see is a gap if its writer is still at work, or if it has a
 * row of a running or prepared transaction.  Otherwise nothing can ever commit there, and the
 * cursor passes it.  This is safe because a survey lists the writers first and takes its snapshot
 * second.
 */
#include "publisher/plan.h"

/* Planning reads a row for each transaction without a break, so their number is bounded. */
#define MAX_TRANSACTIONS 65536

typedef struct Planner
{
	Store *store;
	Survey survey;
	int next_in_flight;
	int64_t max_bytes;
	int cursor_size;
	int transactions;
	RoundPlan *plan;
} Planner;

static void
include(Planner *planner, const SurveyedTransaction *transaction)
{
	RoundPlan *plan = planner->plan;

	plan->messages += transaction->header.messages;
	plan->bytes += transaction->header.bytes;
	plan->is_full =
		plan->bytes >= planner->max_bytes || ++planner->transactions == MAX_TRANSACTIONS;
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
	cursor_remove_gap(&planner->plan->end, position);
}

/* Makes gaps of the writers between two positions that have no row yet. */
static bool
add_gaps_in_flight(Planner *planner, int64_t after, int64_t before)
{
	for (int64_t position = in_flight_from(planner, after + 1); position < before;
		 position = in_flight_from(planner, position + 1))
		if (!cursor_add_gap(&planner->plan->end, position, planner->cursor_size))
			return false;
	return true;
}

static void
plan_above_high_water(Planner *planner)
{
	Cursor *end = &planner->plan->end;
	int64_t last_committed = end->high_water;
	const SurveyedTransaction *transaction;

	store_seek_transactions(planner->store, end->high_water + 1, planner->survey.next_position - 1);
	while (!planner->plan->is_full && (transaction = store_next_transaction(planner->store)))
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
		else if (!cursor_add_gap(end, transaction->position, planner->cursor_size))
			break;
	}
	/* A gap at the top would only take up room. */
	cursor_clip(end, last_committed);
}

bool
plan_round(Store *store, const Cursor *from, int64_t max_bytes, int cursor_size, RoundPlan *plan)
{
	Planner planner = {
		.store = store, .max_bytes = max_bytes, .cursor_size = cursor_size, .plan = plan};

	if (!store_survey(store, &planner.survey))
		return false;
	cursor_copy(&plan->end, from);
	plan->end.round++;
	plan->messages = plan->bytes = 0;
	plan->is_full = false;

	/* A cursor has room for one partial position, so that one is finished first, and alone. */
	if (from->partial.position != 0)
	{
		plan_gap(&planner, from->partial.position);
		plan->is_full = true;
		return plan->end.partial.position == 0;
	}
	for (int i = 0; i < from->gap_count && !plan->is_full; i++)
		plan_gap(&planner, from->gaps[i]);
	if (!plan->is_full)
		plan_above_high_water(&planner);
	return plan->messages > 0 && store_survey_is_current(store);
}
