/*
 * sim [SEEDS [FIRST_SEED]]
 *
 * Runs one world for each seed.  A single seed is traced step by step.
 */
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "sim/world.h"

#define ACTIONS 120
#define RECOVERY_SECONDS 40
/* Longer than any late request is late. */
#define QUIET_US (7 * US_PER_SECOND)

static char replay_advice[128];

/* The model and the sanitizers abort without knowing the seed. */
static void
name_seed(int signal_number)
{
	(void) !write(STDERR_FILENO, replay_advice, strlen(replay_advice));
	_exit(1);
}

void
violation(const char *format, ...)
{
	va_list arguments;

	(void) fflush(stdout);
	va_start(arguments, format);
	(void) vfprintf(stderr, format, arguments);
	va_end(arguments);
	(void) fputc('\n', stderr);
	abort();
}

const char *__asan_default_options(void);

const char *
__asan_default_options(void)
{
	return "abort_on_error=1";
}

static void
await_progress(World *world, bool retrying, const char *promise)
{
	int overdue = 0;

	for (int i = 0; i < 4 * RECOVERY_SECONDS; i++)
	{
		if (retrying)
			operator_decide(world, false);
		if ((overdue = first_overdue_message(world)) < 0)
			return;
		world_run(world, US_PER_SECOND / 4);
	}
	violation("%s: message %d is neither published nor rightly held", promise, overdue);
}

static void
run_seed(World *world)
{
	int64_t longest_pause_us = 50 * US_PER_MS << draw(world, 7);

	for (int i = 0; i < ACTIONS; i++)
	{
		application_act(world);
		world->primary->store.user_has_lock = one_in(world, 20);
		world_run(world, draw_duration(world, longest_pause_us));
		if (one_in(world, 2))
			inject_fault(world);
	}
	/* Open transactions, missing topics and refused records must delay nothing else. */
	end_outages(world);
	await_progress(world, false, "P5");

	application_finish(world);
	end_refusals(world);
	await_progress(world, true, "P6");
	world_run(world, QUIET_US);
	await_progress(world, true, "P6");
	check_logs(world);
}

int
main(int argc, char **argv)
{
	long seeds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	long first = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
	long long faults = 0;
	long long messages = 0;
	long long dropped_markers = 0;
	long long resends = 0;
	static World world;

	(void) signal(SIGABRT, name_seed);
	for (long seed = first; seed < first + seeds; seed++)
	{
		(void) snprintf(replay_advice, sizeof(replay_advice),
						"seed %ld failed; to trace it: make sim SEEDS=1 FIRST_SEED=%ld\n", seed,
						seed);
		world_init(&world, (uint64_t) seed, seeds == 1);
		run_seed(&world);
		faults += world.faults;
		messages += world.workload.message_count;
		dropped_markers += world.model.dropped_markers;
		resends += world.workload.resends;
		world_free(&world);
	}
	printf("sim: seeds %ld to %ld kept every promise, with %lld messages and %lld faults\n", first,
		   first + seeds - 1, messages, faults);
	printf("sim: Kafka dropped %lld markers, and %lld settlements sent messages again\n",
		   dropped_markers, resends);
	return 0;
}
