/*
 * The lease is the metadata of a group offset:
 * "kproducer-lease/2:TAKEOVERS:RENEWALS:SERVER:CURSOR". The offset itself is 0, the end of the
 * empty topic, so that the group shows no lag.  Version 1 had only TAKEOVERS and SERVER, and
 * counted renewals in the offset.
 *
 * CURSOR is a short copy of Kafka's cursor, or empty.  The cursor itself expires once the producer
 * has been idle or paused for a week, and a restored backup must still be recognised then.
 *
 * TAKEOVERS counts the changes of holder.  Kafka has no compare-and-set for offsets, so the holder
 * reads before each write, and the higher count wins between two servers whose writes crossed.
 */
#include "publisher/lease.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/host.h"
#include "kafka/protocol/errors.h"
#include "publisher/takeover.h"

#define METADATA_PREFIX "kproducer-lease/"
#define FORMAT_VERSION 2
#define RENEW_INTERVAL_US 1000000
#define WATCH_INTERVAL_US 500000
#define STILL_READS_FOR_TAKEOVER 7
#define COPY_CURSOR_INTERVAL_US INT64_C(3600000000)
#define OPTIONAL_TIMEOUT_US 5000000
#define OPTIONAL_RETRY_US 60000000

typedef enum LeaseStep
{
	ENSURE_TOPIC,
	READ,
	READ_CURSOR,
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
	LeaseUse use;
	Store *store;
	char *cursor_group;
	bool is_successor;

	LeaseState state;
	LeaseStep step;
	KafkaCall *call;
	int64_t step_at;	   /* when the step is due, or began */
	int64_t takeovers;	   /* as we write it; 0 while we have no claim */
	int64_t renewals;	   /* as last read */
	int still_reads;	   /* in a row that found another server's lease unchanged */
	bool must_check_store; /* before the next write */
	char cursor[SHORT_CURSOR_SIZE];
	int64_t copy_cursor_at;
	char problem[512];
};

Lease *
lease_create(KafkaClient *client, const LeaseConfig *config)
{
	Lease *lease = host_alloc_zero(sizeof(Lease));

	host_assert(config->store == NULL || config->use == LEASE_ACQUIRE);
	lease->client = client;
	lease->group = host_strdup(config->group);
	lease->topic = host_strdup(config->topic);
	lease->server = host_strdup(config->server);
	lease->force = config->force;
	lease->optional = config->optional;
	lease->use = config->use;
	lease->store = config->store;
	lease->cursor_group = config->store ? host_strdup(config->cursor_group) : NULL;
	lease->is_successor = config->is_successor;
	lease->must_check_store = config->store && !config->is_successor;
	lease->step = config->use == LEASE_ACQUIRE ? ENSURE_TOPIC : READ;
	return lease;
}

/* Drops the call in progress.  A write is put off until the store has been checked. */
static void
schedule(Lease *lease, LeaseStep step, int64_t at_us)
{
	if (lease->call)
		kafka_call_free(lease->call);
	lease->call = NULL;
	lease->step = step == WRITE && lease->must_check_store ? READ_CURSOR : step;
	lease->step_at = at_us;
	if (lease->use == LEASE_OBSERVE_ONLY && step != READ)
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
	host_free(lease->cursor_group);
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
		return kafka_ensure_topic(lease->client, lease->topic, KAFKA_ONE_PARTITION);
	if (lease->step == READ)
		return kafka_fetch_offset(lease->client, lease->group, lease->topic, false);
	if (lease->step == READ_CURSOR)
		return kafka_fetch_offset(lease->client, lease->cursor_group, lease->topic, false);

	host_assert(lease->takeovers > 0 && !lease->must_check_store &&
				lease->use != LEASE_OBSERVE_ONLY);
	snprintf(metadata, sizeof(metadata), METADATA_PREFIX "%d:%" PRId64 ":%" PRId64 ":%s:%s",
			 FORMAT_VERSION, lease->takeovers, lease->renewals % INT32_MAX + 1, lease->server,
			 lease->cursor);
	return kafka_commit_offset(lease->client, lease->group, lease->topic, 0, metadata);
}

/* Takes a positive number and the colon after it.  Without those, returns 0 and empties the text.
 */
static int64_t
take_number(const char **text)
{
	char *rest;
	long long number = strtoll(*text, &rest, 10);
	bool is_valid = number > 0 && number <= INT32_MAX && *rest == ':';

	*text = is_valid ? rest + 1 : "";
	return is_valid ? number : 0;
}

/* Returns whether it names us.  Metadata that we cannot read is another's, with counts of 0. */
static bool
parse_lease(Lease *lease, const KafkaCallResult *result, int64_t *takeovers, int64_t *renewals)
{
	const char *text = "";

	if (result->offset >= 0 && result->metadata &&
		strncmp(result->metadata, METADATA_PREFIX, strlen(METADATA_PREFIX)) == 0)
		text = result->metadata + strlen(METADATA_PREFIX);

	int64_t version = take_number(&text);

	*takeovers = take_number(&text);
	*renewals = version > 1 ? take_number(&text) : result->offset < 0 ? 0 : result->offset;

	size_t name_len = strcspn(text, ":");

	snprintf(lease->cursor, sizeof(lease->cursor), "%s", text[name_len] ? text + name_len + 1 : "");
	return name_len == strlen(lease->server) && memcmp(text, lease->server, name_len) == 0;
}

/*
 * The lease names another server.  If that renews it while we watch, we have lost.  If it stands
 * still for enough reads in a row, we take it over.
 */
static void
watch(Lease *lease, bool has_moved, int64_t their_takeovers, int64_t now_us)
{
	/* If the coordinator was slow to answer us, the holder may not have got through either. */
	bool was_prompt = now_us - lease->step_at < RENEW_INTERVAL_US;
	bool was_watching = lease->state == LEASE_WATCHING;

	lease->takeovers = 0;
	lease->must_check_store = lease->store && !lease->is_successor;
	lease->state =
		(was_watching && has_moved) || lease->use == LEASE_RENEW_ONLY ? LEASE_LOST : LEASE_WATCHING;
	lease->still_reads = was_watching && was_prompt ? lease->still_reads + 1 : 0;

	if (lease->state == LEASE_LOST)
		schedule(lease, READ, KAFKA_NEVER);
	else if (lease->still_reads < STILL_READS_FOR_TAKEOVER)
		schedule(lease, READ, now_us + WATCH_INTERVAL_US);
	else
	{
		lease->takeovers = their_takeovers + 1;
		schedule(lease, WRITE, now_us);
	}
}

static void
handle_read(Lease *lease, const KafkaCallResult *result, int64_t now_us)
{
	int64_t takeovers;
	int64_t renewals;
	bool is_ours = parse_lease(lease, result, &takeovers, &renewals);
	bool is_vacant = result->offset < 0;
	bool has_moved = renewals != lease->renewals;

	lease->renewals = renewals;
	if (is_ours && !lease->must_check_store)
		lease->state = LEASE_HELD;

	/* If our count is the higher one, that write only crossed our takeover, and we write again. */
	if (!is_ours && !is_vacant && !lease->force && lease->takeovers <= takeovers)
	{
		watch(lease, has_moved, takeovers, now_us);
		return;
	}
	if (lease->takeovers <= takeovers)
		lease->takeovers = is_ours ? takeovers : takeovers + 1;

	bool copies_cursor = is_ours && lease->store && now_us >= lease->copy_cursor_at;

	schedule(lease, copies_cursor ? READ_CURSOR : WRITE, now_us);
}

static void
handle_cursor(Lease *lease, const KafkaCallResult *result, int64_t now_us)
{
	const char *cursor = result->offset >= 0 ? result->metadata : lease->cursor;

	/* Even a lease in our own name needs the check: a backup may have been restored in place. */
	if (lease->must_check_store)
	{
		lease->must_check_store = !takeover_lacks_nothing(lease->store, cursor);
		store_commit(lease->store);
	}
	takeover_shorten_cursor(cursor, lease->cursor);
	lease->copy_cursor_at = now_us + COPY_CURSOR_INTERVAL_US;
	if (lease->must_check_store)
	{
		lease->state = LEASE_REFUSED;
		schedule(lease, READ, KAFKA_NEVER);
	}
	else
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
				 "could not %s in group \"%s\" on topic \"%s\": %s",
				 lease->step == READ_CURSOR ? "read the cursor" : "keep the lease",
				 lease->step == READ_CURSOR ? lease->cursor_group : lease->group, lease->topic,
				 result->message);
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
	else if (lease->step == READ_CURSOR)
		handle_cursor(lease, result, now_us);
	else
	{
		lease->state = LEASE_HELD;
		lease->force = lease->is_successor = false;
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
		if (now_us < lease->step_at + OPTIONAL_TIMEOUT_US)
			return lease->step_at + OPTIONAL_TIMEOUT_US;
		lease->state = LEASE_HELD;
	}
	return KAFKA_NEVER;
}

int64_t
lease_poll_alone(Lease *lease, int64_t now_us)
{
	kafka_client_poll(lease->client, now_us);

	int64_t lease_due = lease_poll(lease, now_us);
	int64_t client_due = kafka_client_poll(lease->client, now_us);

	if (lease_has_news(lease))
		return now_us;
	return lease_due < client_due ? lease_due : client_due;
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
