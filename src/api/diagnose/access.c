/* The steps that ask what the producer may do in a cluster that it can reach. */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "api/diagnose/diagnosis.h"
#include "kafka/producer/producer.h"
#include "settings/address.h"

/* Bits of Metadata's authorized operations.  A broker that does not report them sends INT32_MIN. */
#define MAY_READ (1 << 3)
#define MAY_WRITE (1 << 4)

#define COORDINATOR_RETRY_US (100 * US_PER_MS)
#define SHELL_SAFE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-:,=@/"

#define WITHOUT_TRANSACTIONS "set delivery.guarantee=at_least_once"

static const char *
shell_word(const char *word)
{
	StringInfoData quoted;

	if (*word && word[strspn(word, SHELL_SAFE)] == '\0')
		return word;
	initStringInfo(&quoted);
	appendStringInfoChar(&quoted, '\'');
	for (; *word; word++)
		appendStringInfoString(&quoted, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
	appendStringInfoChar(&quoted, '\'');
	return quoted.data;
}

/* For a certificate or a token this is a placeholder, since only the broker knows the mapping. */
static const char *
principal_name(const Settings *settings)
{
	SecurityProtocol protocol = setting_enum(settings, SETTING_SECURITY_PROTOCOL);
	SaslMechanism mechanism = setting_enum(settings, SETTING_SASL_MECHANISM);
	char *error = NULL;
	const char *user = NULL;

	if (protocol == SECURITY_PLAINTEXT)
		return "ANONYMOUS";
	if (protocol != SECURITY_SSL && mechanism <= MECHANISM_SCRAM_SHA_512)
		user = setting_resolve(settings, SETTING_SASL_USERNAME, &error);
	return user ? user : "PRINCIPAL";
}

static const char *
tool_command(const Settings *settings, const char *tool)
{
	bool secured = setting_enum(settings, SETTING_SECURITY_PROTOCOL) != SECURITY_PLAINTEXT;
	char *error = NULL;
	const char *servers = resolve_bootstrap_servers(settings, &error);

	return psprintf("%s --bootstrap-server %s%s", tool, shell_word(servers ? servers : "SERVERS"),
					secured ? " --command-config admin.properties" : "");
}

static void
step_denied(Diagnosis *diagnosis, const char *step, const char *operations, const char *resource,
			const char *name)
{
	const Settings *settings = diagnosis->producer->settings;

	step_failed(diagnosis, step, psprintf("not authorized for %s \"%s\"", resource, name),
				psprintf("%s --add --allow-principal %s --operation %s --%s %s",
						 tool_command(settings, "kafka-acls"),
						 shell_word(psprintf("User:%s", principal_name(settings))), operations,
						 resource, shell_word(name)));
}

static void
step_refused(Diagnosis *diagnosis, const char *step, const char *name, const KafkaAnswer *answer,
			 const char *hint)
{
	step_failed(diagnosis, step, psprintf("\"%s\": %s", name, answer->message),
				hint && answer->error != KAFKA_NETWORK_EXCEPTION ? hint : "See the broker's log.");
}

static const char *
create_command(Diagnosis *diagnosis, const char *topic)
{
	return psprintf("%s --create --topic %s",
					tool_command(diagnosis->producer->settings, "kafka-topics"), shell_word(topic));
}

static bool
is_denied(const KafkaAnswer *answer, int32 operation)
{
	if (answer->error != KAFKA_NONE)
		return answer->error == KAFKA_TOPIC_AUTHORIZATION_FAILED;

	int32 allowed = answer->metadata.topics[0].authorized_operations;

	return allowed > 0 && !(allowed & operation);
}

static void
check_may_create(Diagnosis *diagnosis, const char *step, const char *topic, const char *options)
{
	const KafkaAnswer *answer = ask(diagnosis, diagnosis->probe, KAFKA_ASK_MAY_CREATE, NULL, topic);

	if (answer->error == KAFKA_NONE || answer->error == KAFKA_TOPIC_ALREADY_EXISTS)
		step_passed(diagnosis, step,
					psprintf("\"%s\" may be created, which the relay does", topic));
	else
		step_failed(diagnosis, step,
					psprintf("\"%s\" does not exist, and the relay may not create it: %s", topic,
							 answer->message),
					psprintf("%s%s", create_command(diagnosis, topic), options));
}

/* False if it reports that the topic may not be read. */
static bool
check_cursor_topic(Diagnosis *diagnosis, const char *topic)
{
	const char *step = "cursor topic";
	const KafkaAnswer *answer = ask(diagnosis, diagnosis->probe, KAFKA_ASK_METADATA, NULL, topic);

	if (is_denied(answer, MAY_READ))
	{
		/* A topic that may not even be described may not exist either. */
		step_denied(diagnosis, step, answer->error ? "Read --operation Create" : "Read", "topic",
					topic);
		return false;
	}
	if (answer->error == KAFKA_NONE)
		step_passed(diagnosis, step, psprintf("\"%s\" exists", topic));
	else if (answer->error != KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		step_refused(diagnosis, step, topic, answer, NULL);
	else
		check_may_create(diagnosis, step, topic, " --partitions 1");
	return true;
}

/* A new cluster creates its internal topics when it is first asked for a coordinator. */
static const KafkaAnswer *
find_coordinator(Diagnosis *diagnosis, KafkaQuestion question, const char *key)
{
	int64 timeout_ms = setting_int(diagnosis->producer->settings, SETTING_REQUEST_TIMEOUT_MS);
	int64 deadline_us = loop_now_us() + timeout_ms * US_PER_MS;

	for (;;)
	{
		const KafkaAnswer *answer = ask(diagnosis, diagnosis->probe, question, key, NULL);

		if (answer->error != KAFKA_COORDINATOR_NOT_AVAILABLE || loop_now_us() >= deadline_us)
			return answer;
		wait_until(diagnosis, loop_now_us() + COORDINATOR_RETRY_US);
	}
}

static void
check_group(Diagnosis *diagnosis, const char *group, const char *topic, bool *topic_seems_readable)
{
	const char *step = "group";
	const KafkaAnswer *answer =
		ask(diagnosis, diagnosis->probe, KAFKA_ASK_MAY_COMMIT_OFFSET, group, topic);

	if (answer->error == KAFKA_TOPIC_AUTHORIZATION_FAILED && *topic_seems_readable)
	{
		step_denied(diagnosis, "cursor topic", "Read", "topic", topic);
		*topic_seems_readable = false;
	}
	if (answer->error != KAFKA_GROUP_AUTHORIZATION_FAILED)
		answer = find_coordinator(diagnosis, KAFKA_ASK_GROUP_COORDINATOR, group);
	if (answer->error == KAFKA_NONE)
		step_passed(diagnosis, step, psprintf("\"%s\" may commit offsets", group));
	else if (answer->error == KAFKA_GROUP_AUTHORIZATION_FAILED)
		step_denied(diagnosis, step, "Read", "group", group);
	else
		step_refused(diagnosis, step, group, answer,
					 "Check that the broker's offsets.topic.replication.factor is not above the "
					 "number of brokers.");
}

static const char *
missing_transaction_api(const KafkaProbe *probe)
{
	for (KafkaApi api = KAFKA_API_INIT_PRODUCER_ID; api <= KAFKA_API_TXN_OFFSET_COMMIT; api++)
		if (kafka_probe_version(probe, api) < 0)
			return kafka_apis[api].name;
	if (kafka_probe_version(probe, KAFKA_API_OFFSET_FETCH) < FIRST_STABLE_FETCH_VERSION)
		return "OffsetFetch with require_stable";
	return NULL;
}

static void
check_transactions(Diagnosis *diagnosis, const char *topic)
{
	const char *step = "transactions";
	const char *id = producer_transactional_id(diagnosis->producer);
	const char *missing = missing_transaction_api(diagnosis->probe);

	if (missing)
	{
		step_failed(diagnosis, step, psprintf("the broker does not support %s", missing),
					"For a service without transactions, " WITHOUT_TRANSACTIONS ".");
		return;
	}

	const KafkaAnswer *answer = ask(diagnosis, diagnosis->probe, KAFKA_ASK_MAY_TRANSACT, id, topic);

	if (answer->error != KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
		answer = find_coordinator(diagnosis, KAFKA_ASK_TRANSACTION_COORDINATOR, id);
	if (answer->error == KAFKA_NONE)
		step_passed(diagnosis, step, psprintf("\"%s\" may use transactions", id));
	else if (answer->error == KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
		step_denied(diagnosis, step, "Write", "transactional-id", id);
	else
		step_refused(diagnosis, step, id, answer,
					 "Check that the broker's transaction.state.log.replication.factor and "
					 "transaction.state.log.min.isr are not above the number of brokers. For a "
					 "service without transactions, " WITHOUT_TRANSACTIONS ".");
}

static void
check_topic(Diagnosis *diagnosis, const char *topic)
{
	const char *step = "topic";
	const KafkaAnswer *answer = ask(diagnosis, diagnosis->probe, KAFKA_ASK_METADATA, NULL, topic);

	if (is_denied(answer, MAY_WRITE))
		step_denied(diagnosis, step, "Write", "topic", topic);
	else if (answer->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION &&
			 settings_create_topics(topic_settings(diagnosis->producer, bytes_of_string(topic))))
		check_may_create(diagnosis, step, topic, "");
	else if (answer->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		step_failed(
			diagnosis, step,
			psprintf("\"%s\" does not exist, which matters unless the broker creates topics "
					 "on first use",
					 topic),
			create_command(diagnosis, topic));
	else if (answer->error != KAFKA_NONE)
		step_refused(diagnosis, step, topic, answer, "Check the topic's name and its leaders.");
	else
	{
		const KafkaTopicDescription *found = &answer->metadata.topics[0];
		int led = 0;

		for (int i = 0; i < found->partition_count; i++)
			led += found->leaders[i].id >= 0;

		const char *detail = psprintf("\"%s\" exists; partitions with a leader: %d of %d", topic,
									  led, found->partition_count);

		if (led == found->partition_count)
			step_passed(diagnosis, step, detail);
		else
			step_failed(diagnosis, step, detail, "Start the brokers that hold the others.");
	}
}

void
diagnose_access(Diagnosis *diagnosis, List *topics)
{
	const Producer *producer = diagnosis->producer;
	const char *cursor_topic = setting_text(producer->settings, SETTING_CURSOR_TOPIC);
	KafkaGuarantee guarantee = setting_enum(producer->settings, SETTING_DELIVERY_GUARANTEE);
	bool readable = check_cursor_topic(diagnosis, cursor_topic);
	ListCell *cell;

	check_group(diagnosis, producer_lease_group(producer), cursor_topic, &readable);
	if (guarantee == KAFKA_EXACTLY_ONCE)
	{
		check_group(diagnosis, producer_cursor_group(producer), cursor_topic, &readable);
		check_transactions(diagnosis, cursor_topic);
	}
	else if (guarantee == KAFKA_AT_LEAST_ONCE &&
			 kafka_probe_version(diagnosis->probe, KAFKA_API_INIT_PRODUCER_ID) < 0)
		step_failed(diagnosis, "api versions", "the broker does not support idempotent producers",
					"Set delivery.guarantee=none, and leave acks=all.");
	foreach (cell, topics)
		check_topic(diagnosis, lfirst(cell));
}
