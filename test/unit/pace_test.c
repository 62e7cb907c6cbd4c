/* How far apart linger.ms=auto puts rounds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "relay/publisher/pace.h"

#define ROUND_US 2000
#define SECOND_US 1000000

typedef struct Stream
{
	Pace pace;
	int64_t now_us;
	int64_t spacing_us; /* that the last round asked for */
} Stream;

/* Sends at a steady rate, and returns the number of rounds. */
static int
flow(Stream *stream, int64_t per_second, int64_t size, int64_t duration_us)
{
	int64_t least_us = SECOND_US / per_second > ROUND_US ? SECOND_US / per_second : ROUND_US;
	int rounds = 0;

	for (int64_t end_us = stream->now_us + duration_us; stream->now_us < end_us; rounds++)
	{
		int64_t wait_us = stream->spacing_us > least_us ? stream->spacing_us : least_us;
		int64_t messages = per_second * wait_us / SECOND_US;

		stream->now_us += wait_us;
		stream->spacing_us =
			pace_round(&stream->pace, messages, messages * size, stream->now_us) - stream->now_us;
	}
	return rounds;
}

static void
spacing_follows_the_load_quickly(void **state)
{
	Stream stream = {{.linger_ms = -1, .transactional = true}};

	flow(&stream, 1000, 200, SECOND_US);
	assert_in_range(stream.spacing_us, 0, ROUND_US);
	assert_in_range(flow(&stream, 10000, 200, SECOND_US), 10, 15);
	assert_int_equal(stream.spacing_us, 100000);
	flow(&stream, 100, 200, SECOND_US / 5);
	assert_in_range(stream.spacing_us, 0, ROUND_US);
}

static void
a_burst_hardly_delays_what_follows(void **state)
{
	Stream stream = {{.linger_ms = -1, .transactional = true}};

	flow(&stream, 1000, 200, SECOND_US);
	stream.now_us += ROUND_US;
	assert_in_range(pace_round(&stream.pace, 1000, 200000, stream.now_us) - stream.now_us, 0, 6000);
}

static void
ample_rounds_do_not_wait(void **state)
{
	Stream stream = {{.linger_ms = -1, .transactional = true}};

	flow(&stream, 1000000, 200, SECOND_US);
	assert_in_range(stream.spacing_us, 20000, 22000);
}

static void
a_set_linger_holds_at_any_load(void **state)
{
	Stream stream = {{.linger_ms = 50, .transactional = true}};

	flow(&stream, 1000000, 200, SECOND_US);
	assert_int_equal(stream.spacing_us, 50000);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spacing_follows_the_load_quickly),
		cmocka_unit_test(a_burst_hardly_delays_what_follows),
		cmocka_unit_test(ample_rounds_do_not_wait),
		cmocka_unit_test(a_set_linger_holds_at_any_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
