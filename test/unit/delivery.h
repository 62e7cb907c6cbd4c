/* Faults to inject into a session, and what its log must hold afterwards. */
#ifndef TEST_DELIVERY_H
#define TEST_DELIVERY_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "support/session.h"

#define SECONDS(n) ((n) *US_PER_SECOND)

#define assert_contains(text, part) assert_non_null(strstr((text) ? (text) : "", part))

typedef struct Injection
{
	KafkaApi api;
	int skip;
	int times;
	ModelFault fault;
} Injection;

static inline void
apply_injection(void *context, KafkaApi api, int broker, ModelFault *fault)
{
	Injection *injection = context;

	if (api == injection->api && injection->skip-- <= 0 && injection->times > 0)
	{
		injection->times--;
		*fault = injection->fault;
	}
}

static inline void
inject(Session *session, Injection *injection)
{
	session->model.fault = apply_injection;
	session->model.context = injection;
}

static inline Session *
started(Session *session)
{
	session_connect(session);
	assert_true(session_start(session));
	return session;
}

/* Everything from a tag onwards is committed once, in order, where it was acknowledged. */
static inline void
assert_delivered_from(Session *session, uint32_t first)
{
	uint32_t found = 0;

	session_run(session, 10 * US_PER_MS);
	for (int index = 0; index < session->log->partition_count; index++)
	{
		const ModelPartition *partition = &session->log->partitions[index];
		long previous = -1;

		for (int offset = 0; offset < partition->count; offset++)
		{
			long tag = strtol(partition->log[offset].value.data, NULL, 10);

			if (partition->log[offset].visibility != MODEL_COMMITTED || tag < (long) first)
				continue;
			assert_true(tag > previous);
			assert_int_equal(session->outcomes[tag].acknowledgements, 1);
			assert_int_equal(session->outcomes[tag].partition, index);
			assert_int_equal(session->outcomes[tag].offset, session->config.acks ? offset : -1);
			previous = tag;
			found++;
		}
	}
	assert_int_equal(found, session->sent - first);
}

static inline void
assert_failed(Session *session, KafkaFailureKind kind, int error)
{
	const KafkaFailure *failure = kafka_producer_failure(session->producer);

	assert_non_null(failure);
	assert_string_equal(kafka_error_name(failure->error), kafka_error_name(error));
	assert_int_equal(failure->kind, kind);
}

#endif
