/* How far apart linger.ms=auto puts rounds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "publisher/pace.h"

#define ROUND_US 2000
#define SECOND_US 1000000

typedef struct Stream
{
	Pace pace;
	double machine_load;
	int64_t now_us;
	int64_t spacing_us; /* that the last round asked for */
} Stream;

static void
take_round(Stream *stream, int64_t wait_us, int64_t messages, int64_t size)
{
	stream->now_us += wait_us;
	stream->spacing_us =
		pace_round(&stream->pace, messages, messages * size, stream->machine_load, stream->now_us) -
		stream->now_us;
}

/* Sends at a steady rate, and returns the number of rounds. */
static int
flow(Stream *stream, int64_t per_second, int64_t size, int64_t duration_us)
{
	int64_t least_us = SECOND_US / per_second > ROUND_US ? SECOND_US / per_second : ROUND_US;
	int rounds = 0;

	for (int64_t end_us = stream->now_us + duration_us; stream->now_us < end_us; rounds++)
	{
		int64_t wait_us = stream->spacing_us > least_us ? stream->spacing_us : least_us;

		take_round(stream, wait_us, per_second * wait_us / SECOND_US, size);
	}
	return rounds;
}

static void
spacing_follows_the_load_quickly(void **state)
{
	Stream stream = {{.linger_ms = -1, .transactional = true}, .machine_load = 1};

	flow(&stream, 1000, 200, SECOND_US);
	assert_in_range(stream.spacing_us, 0, ROUND_US);
	assert_in_range(flow(&stream, 10000, 200, SECOND_US), 5, 10);
	assert_int_equal(stream.spacing_us, 200000);
	flow(&stream, 100, 200, SECOND_US / 5);
	assert_in_range(stream.spacing_us, 0, ROUND_US);
}

static int64_t
spacing_at_a_high_rate(double machine_load, bool transactional)
{
	Stream stream = {{.linger_ms = -1, .transactional = transactional}, machine_load};

	flow(&stream, 20000, 200, SECOND_US);
	return stream.spacing_us;
}

static void
only_a_busy_machine_waits_long(void **state)
{
	assert_int_equal(spacing_at_a_high_rate(-3, true), 6000);
	assert_int_equal(spacing_at_a_high_rate(0.5, true), 6000);
	assert_in_range(spacing_at_a_high_rate(0.6, true), 12000, 18000);
	assert_int_equal(spacing_at_a_high_rate(0.75, true), 200000);
	assert_int_equal(spacing_at_a_high_rate(3, true), 200000);
}

static void
rounds_without_a_transaction_wait_less(void **state)
{
	assert_int_equal(spacing_at_a_high_rate(0, false), 750);
	assert_int_equal(spacing_at_a_high_rate(1, false), 25000);
}

static void
a_burst_hardly_delays_what_follows(void **state)
{
	Stream stream = {{.linger_ms = -1, .transactional = true}, .machine_load = 1};

	flow(&stream, 1000, 200, SECOND_US);
	take_round(&stream, ROUND_US, 1000, 200);
	assert_in_range(stream.spacing_us, 0, 6000);
}

static void
a_bulk_load_waits_for_ample_rounds_and_no_longer(void **state)
{
	for (int machine_load = 0; machine_load <= 1; machine_load++)
	{
		Stream stream = {{.linger_ms = -1, .transactional = true}, machine_load};

		flow(&stream, 1000000, 200, SECOND_US);
		assert_in_range(stream.spacing_us, 20000, 22000);
	}
}

static void
a_set_linger_holds_at_any_load(void **state)
{
	Stream stream = {{.linger_ms = 50, .transactional = true}, .machine_load = 1};

	flow(&stream, 1000000, 200, SECOND_US);
	assert_int_equal(stream.spacing_us, 50000);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spacing_follows_the_load_quickly),
		cmocka_unit_test(only_a_busy_machine_waits_long),
		cmocka_unit_test(rounds_without_a_transaction_wait_less),
		cmocka_unit_test(a_burst_hardly_delays_what_follows),
		cmocka_unit_test(a_bulk_load_waits_for_ample_rounds_and_no_longer),
		cmocka_unit_test(a_set_linger_holds_at_any_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
