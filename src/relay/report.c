/* What the relay tells kproducer.status, pg_stat_activity and the log. */
#include "postgres.h"

#include "common/hashfn.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pg/rows.h"
#include "relay/report.h"

/* Shorter problems, such as a leader election or a standby's usual lag, are not reported. */
#define NOTICEABLE_US 250000

/* A warning is logged again only after this long with no warning at all. */
#define EPISODE_END_MS 60000
#define MAX_WARNINGS_PER_EPISODE 16

static Slot *slot;
static const char *name;
static int64 problem_since;
static int64 standby_wait_since;

void
report_init(Slot *relay_slot, const char *producer_name)
{
	slot = relay_slot;
	name = MemoryContextStrdup(TopMemoryContext, producer_name);
}

static bool
is_new_in_episode(const char *message)
{
	static TimestampTz last_at;
	static uint32 logged[MAX_WARNINGS_PER_EPISODE];
	static int count;
	TimestampTz now = GetCurrentTimestamp();
	uint32 hash = hash_bytes((const unsigned char *) message, (int) strlen(message));

	if (TimestampDifferenceExceeds(last_at, now, EPISODE_END_MS))
		count = 0;
	last_at = now;
	for (int i = 0; i < count; i++)
		if (logged[i] == hash)
			return false;
	if (count == MAX_WARNINGS_PER_EPISODE)
		return false;
	logged[count++] = hash;
	return true;
}

void
report_warning(const char *message)
{
	workers_record_error(slot, message);
	if (!is_new_in_episode(message))
		return;

	text *valid = DatumGetTextP(foreign_text_datum(message));

	ereport(WARNING, errmsg_internal("kproducer \"%s\": %.*s", name, (int) VARSIZE_ANY_EXHDR(valid),
									 VARDATA(valid)));
	pfree(valid);
}

/* Whether a condition has lasted; if not yet, brings *recheck_at forward to when it will have. */
static bool
has_lasted(bool condition, int64 *since, int64 now_us, int64 *recheck_at)
{
	if (!condition)
		*since = 0;
	else if (*since == 0)
		*since = now_us;
	if (condition && now_us < *since + NOTICEABLE_US)
		*recheck_at = Min(*recheck_at, *since + NOTICEABLE_US);
	return condition && now_us >= *since + NOTICEABLE_US;
}

static RelayState
state_of(const Publisher *publisher, bool has_problem, bool awaits_standby)
{
	if (publisher == NULL)
		return RELAY_RESTING;
	if (has_problem)
		return RELAY_RETRYING;
	if (awaits_standby)
		return RELAY_AWAITING_STANDBY;
	if (publisher_lease_state(publisher) == LEASE_WATCHING)
		return RELAY_TAKING_OVER;
	if (step_is_recovery(publisher_step(publisher)))
		return RELAY_CONNECTING;
	return publisher_is_idle(publisher) ? RELAY_IDLE : RELAY_PUBLISHING;
}

int64
report_state(const Publisher *publisher, int64 now_us)
{
	Workers *workers = workers_of(slot);
	const char *problem = publisher ? publisher_problem(publisher) : NULL;
	PublisherStep step = publisher ? publisher_step(publisher) : STEP_STOPPED;
	int64 recheck_at = KAFKA_NEVER;
	bool has_problem = has_lasted(problem != NULL, &problem_since, now_us, &recheck_at);
	bool awaits_standby =
		has_lasted(step == STEP_AWAIT_DURABLE_MESSAGES || step == STEP_AWAIT_DURABLE_SEAL,
				   &standby_wait_since, now_us, &recheck_at);
	RelayState state = state_of(publisher, has_problem, awaits_standby);

	if (has_problem)
		report_warning(problem);
	else
		problem = publisher ? publisher_quota(publisher) : NULL;
	if (state == workers->state && problem == NULL && workers->problem[0] == '\0')
		return recheck_at;

	SpinLockAcquire(&workers->mutex);
	workers->state = state;
	strlcpy(workers->problem, problem ? problem : "", sizeof(workers->problem));
	SpinLockRelease(&workers->mutex);
	pgstat_report_activity(state == RELAY_IDLE || state == RELAY_RESTING ? STATE_IDLE
																		 : STATE_RUNNING,
						   relay_state_name(state));
	return recheck_at;
}
