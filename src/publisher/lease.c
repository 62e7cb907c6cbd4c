/*
 * The lease is a group offset that counts renewals.  Its metadata names the holder and a term,
 * which every takeover raises.  Kafka has no compare-and-set for offsets, so the holder reads
 * before each write, and the term decides between two servers whose writes crossed.
 */
#include "publisher/lease.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/host.h"
#include "kafka/protocol/errors.h"

#define METADATA_PREFIX "kproducer-lease/1:"
#define RENEW_INTERVAL_US 1000000
#define WATCH_INTERVAL_US 500000
#define STILL_READS_FOR_TAKEOVER 7
#define OPTIONAL_PATIENCE_US 5000000
#define OPTIONAL_RETRY_US 60000000

typedef enum LeaseStep
{
	ENSURE_TOPIC,
	READ,
	WRITE
} LeaseStep;

struct Lease
{
	KafkaClient *client;
	char *group;
	char *topic;
	char *server;
	bool force;
	bool optional;
	bool observe_only;

	LeaseState state;
	LeaseStep step;
	KafkaCall *call;
	int64_t step_at;  /* when the step is due, or began */
	int64_t term;	  /* ours; 0 if we have none */
	int64_t renewals; /* as last read */
	int still_reads;
	char problem[512];
};

Lease *
lease_create(KafkaClient *client, const LeaseConfig *config)
{
	Lease *lease = host_alloc_zero(sizeof(Lease));

	lease->client = client;
	lease->group = host_strdup(config->group);
	lease->topic = host_strdup(config->topic);
	lease->server = host_strdup(config->server);
	lease->force = config->force;
	lease->optional = config->optional;
	lease->observe_only = config->observe_only;
	lease->step = config->observe_only ? READ : ENSURE_TOPIC;
	return lease;
}

static void
schedule(Lease *lease, LeaseStep step, int64_t at_us)
{
	if (lease->call)
		kafka_call_free(lease->call);
	lease->call = NULL;
	lease->step = step;
	lease->step_at = at_us;
	if (lease->observe_only && step != READ)
	{
		lease->state = LEASE_HELD;
		lease->step_at = KAFKA_NEVER;
	}
}

void
lease_destroy(Lease *lease)
{
	schedule(lease, READ, KAFKA_NEVER);
	host_free(lease->group);
	host_free(lease->topic);
	host_free(lease->server);
	host_free(lease);
}

void
lease_verify(Lease *lease)
{
	if (lease->state != LEASE_HELD)
		return;
	lease->state = LEASE_UNSURE;
	schedule(lease, ENSURE_TOPIC, 0);
}

static KafkaCall *
start_call(const Lease *lease)
{
	char metadata[256];

	if (lease->step == ENSURE_TOPIC)
		return kafka_ensure_topic(lease->client, lease->topic);
	if (lease->step == READ)
		return kafka_fetch_offset(lease->client, lease->group, lease->topic, false);
	snprintf(metadata, sizeof(metadata), METADATA_PREFIX "%" PRId64 ":%s", lease->term,
			 lease->server);
	return kafka_commit_offset(lease->client, lease->group, lease->topic,
							   lease->renewals % INT32_MAX + 1, metadata);
}

/* Metadata that we cannot read is somebody else's, with no term. */
static bool
names_us(const Lease *lease, const char *metadata, int64_t *term)
{
	char *rest;

	*term = 0;
	if (metadata == NULL || strncmp(metadata, METADATA_PREFIX, strlen(METADATA_PREFIX)) != 0)
		return false;

	long long number = strtoll(metadata + strlen(METADATA_PREFIX), &rest, 10);

	if (number <= 0 || number > INT32_MAX || *rest != ':')
		return false;
	*term = number;
	return strcmp(rest + 1, lease->server) == 0;
}

static void
watch(Lease *lease, bool has_moved, int64_t their_term, int64_t now_us)
{
	/* If the coordinator was slow to answer us, the holder may not have got through either. */
	bool was_prompt = now_us - lease->step_at < RENEW_INTERVAL_US;
	bool was_watching = lease->state == LEASE_WATCHING;

	lease->term = 0;
	lease->state = was_watching && has_moved ? LEASE_LOST : LEASE_WATCHING;
	lease->still_reads = was_watching && was_prompt ? lease->still_reads + 1 : 0;

	if (lease->state == LEASE_LOST)
		schedule(lease, READ, KAFKA_NEVER);
	else if (lease->still_reads < STILL_READS_FOR_TAKEOVER)
		schedule(lease, READ, now_us + WATCH_INTERVAL_US);
	else
	{
		lease->term = their_term + 1;
		schedule(lease, WRITE, now_us);
	}
}

static void
handle_read(Lease *lease, const KafkaCallResult *result, int64_t now_us)
{
	int64_t term = 0;
	bool is_vacant = result->offset < 0;
	bool is_ours = !is_vacant && names_us(lease, result->metadata, &term);
	bool has_moved = result->offset != lease->renewals;

	lease->renewals = result->offset;
	if (is_ours)
		lease->state = LEASE_HELD;
	else if (!is_vacant && !lease->force && lease->term <= term)
	{
		watch(lease, has_moved, term, now_us);
		return;
	}
	if (lease->term <= term)
		lease->term = is_ours ? term : term + 1;
	schedule(lease, WRITE, now_us);
}

static void
handle_error(Lease *lease, const KafkaCallResult *result, int64_t now_us)
{
	if (lease->step == WRITE && result->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		schedule(lease, ENSURE_TOPIC, now_us + WATCH_INTERVAL_US / 10);
	else if (lease->optional)
	{
		lease->state = LEASE_HELD;
		schedule(lease, ENSURE_TOPIC, now_us + OPTIONAL_RETRY_US);
	}
	else
	{
		snprintf(lease->problem, sizeof(lease->problem),
				 "could not keep the lease in group \"%s\" on topic \"%s\": %s", lease->group,
				 lease->topic, result->message);
		schedule(lease, ENSURE_TOPIC, now_us + RENEW_INTERVAL_US);
	}
}

static void
handle_result(Lease *lease, const KafkaCallResult *result, int64_t now_us)
{
	if (result->error != 0)
		handle_error(lease, result, now_us);
	else if (lease->step == ENSURE_TOPIC)
		schedule(lease, READ, now_us);
	else if (lease->step == READ)
		handle_read(lease, result, now_us);
	else
	{
		lease->state = LEASE_HELD;
		lease->force = false;
		lease->problem[0] = '\0';
		schedule(lease, READ, now_us + RENEW_INTERVAL_US);
	}
}

int64_t
lease_poll(Lease *lease, int64_t now_us)
{
	if (lease_has_news(lease))
		handle_result(lease, kafka_call_result(lease->call), now_us);
	if (lease->call == NULL && now_us >= lease->step_at)
	{
		lease->call = start_call(lease);
		lease->step_at = now_us;
	}
	if (lease->call == NULL)
		return lease->step_at;

	/* A service that answers, but never about groups, must not keep us from publishing. */
	if (lease->optional && lease->state == LEASE_UNSURE && lease->step != ENSURE_TOPIC)
	{
		if (now_us < lease->step_at + OPTIONAL_PATIENCE_US)
			return lease->step_at + OPTIONAL_PATIENCE_US;
		lease->state = LEASE_HELD;
	}
	return KAFKA_NEVER;
}

bool
lease_has_news(const Lease *lease)
{
	return lease->call && kafka_call_result(lease->call);
}

LeaseState
lease_state(const Lease *lease)
{
	return lease->state;
}

const char *
lease_problem(const Lease *lease)
{
	return lease->problem[0] ? lease->problem : NULL;
}
