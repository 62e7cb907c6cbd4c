#include "postgres.h"

#include "outbox/workers/state.h"

TermCheck
term_check_read(const Slot *slot)
{
	Workers *workers = workers_of(slot);

	SpinLockAcquire(&workers->mutex);

	TermCheck check = workers->term_check;

	SpinLockRelease(&workers->mutex);
	return check;
}

void
term_check_set(const Slot *slot, TermCheckState state, bool pulls_anew)
{
	Workers *workers = workers_of(slot);

	SpinLockAcquire(&workers->mutex);
	workers->term_check = (TermCheck){state, workers->term_check.number + 1, pulls_anew};
	SpinLockRelease(&workers->mutex);
	worker_wake(slot, WORKER_PULLER);
}

void
term_check_answer(const Slot *slot, uint64 number, TermCheckState answer)
{
	Workers *workers = workers_of(slot);

	SpinLockAcquire(&workers->mutex);
	if (workers->term_check.number == number)
		workers->term_check.state = answer;
	SpinLockRelease(&workers->mutex);
	worker_wake(slot, WORKER_RELAY);
}
