#include "postgres.h"

#include "settings/check.h"
#include "settings/producers.h"
#include "settings/references.h"
#include "settings/source_url.h"
#include "kafka/producer/producer.h"

/* A broker remembers this many batches of an idempotent producer. */
#define MAX_IDEMPOTENT_IN_FLIGHT 5

static void
conflict(const Settings *settings, SettingId one, SettingId other, const char *detail,
		 const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s conflicts with %s", setting_shown(settings, one),
				   setting_shown(settings, other)),
			errdetail_internal("%s", detail), errhint("%s", hint));
}

static void
check_guarantee(const Settings *settings)
{
	const SettingId guarantee = SETTING_DELIVERY_GUARANTEE;
	const char *weaken = "Remove it, or set delivery.guarantee=none if messages may be lost, "
						 "repeated or reordered.";

	if (setting_enum(settings, guarantee) == KAFKA_NO_GUARANTEE)
	{
		if (setting_bool(settings, SETTING_ENABLE_IDEMPOTENCE))
			conflict(settings, SETTING_ENABLE_IDEMPOTENCE, guarantee,
					 "Without a guarantee the producer is not idempotent.",
					 "Reset enable.idempotence, or set delivery.guarantee=at_least_once.");
		return;
	}
	if (setting_int(settings, SETTING_ACKS) != -1)
		conflict(settings, SETTING_ACKS, guarantee, "The guarantee needs acks=all.", weaken);
	if (!setting_bool(settings, SETTING_ENABLE_IDEMPOTENCE))
		conflict(settings, SETTING_ENABLE_IDEMPOTENCE, guarantee,
				 "The guarantee needs an idempotent producer.", weaken);
	if (setting_int(settings, SETTING_MAX_IN_FLIGHT_REQUESTS_PER_CONNECTION) >
		MAX_IDEMPOTENT_IN_FLIGHT)
		conflict(settings, SETTING_MAX_IN_FLIGHT_REQUESTS_PER_CONNECTION, guarantee,
				 "A broker recognises repeats only among the last five batches.", weaken);
}

static void
check_order(const Settings *settings, SettingId low, SettingId high)
{
	if (setting_is_set(settings, low) && setting_is_set(settings, high) &&
		setting_int(settings, low) > setting_int(settings, high))
		conflict(settings, low, high, "The first must not exceed the second.",
				 "Change one, or reset it so that it follows the other.");
}

void
check_producer_settings(const Settings *settings)
{
	const char *source = setting_text(settings, SETTING_SOURCE_URL);

	if (source != NULL && source[0] != '\0' && find_reference(source) == NULL)
		parse_source_url(source, setting_bool(settings, SETTING_SOURCE_PASSWORD_REQUIRED));
	check_guarantee(settings);
	check_order(settings, SETTING_REQUEST_TIMEOUT_MS, SETTING_DELIVERY_TIMEOUT_MS);
	check_order(settings, SETTING_RETRY_BACKOFF_MS, SETTING_RETRY_BACKOFF_MAX_MS);
	check_order(settings, SETTING_RECONNECT_BACKOFF_MS, SETTING_RECONNECT_BACKOFF_MAX_MS);
	check_order(settings, SETTING_SOCKET_CONNECTION_SETUP_TIMEOUT_MS,
				SETTING_SOCKET_CONNECTION_SETUP_TIMEOUT_MAX_MS);
	check_order(settings, SETTING_SASL_LOGIN_RETRY_BACKOFF_MS,
				SETTING_SASL_LOGIN_RETRY_BACKOFF_MAX_MS);
}

void
check_topic_settings(const Settings *settings, const char *topic)
{
	const char *dead_letters = setting_text(settings, SETTING_DEAD_LETTER_TOPIC);

	if (dead_letters != NULL && dead_letters[0] != '\0')
		check_topic_name(bytes_of_string(dead_letters));
	if (setting_int(settings, SETTING_BATCH_SIZE) > setting_int(settings, SETTING_BUFFER_MEMORY))
		conflict(settings, SETTING_BATCH_SIZE, SETTING_BUFFER_MEMORY,
				 strcmp(topic, NO_TOPIC) != 0
					 ? psprintf("A batch of topic \"%s\" must fit in the buffer.", topic)
					 : "A batch must fit in the buffer.",
				 "Lower batch.size or raise buffer.memory.");
}

static void
notice_unused(const Settings *settings, const Changes *changes, const char *prefix, SettingId cause)
{
	for (SettingId id = 0; id < SETTING_COUNT; id++)
	{
		if (changes->of[id] == NULL || changes->of[id]->text == NULL ||
			strncmp(setting_name(id), prefix, strlen(prefix)) != 0)
			continue;
		ereport(NOTICE, errmsg("setting \"%s\" has no effect while %s", changes->given_as[id],
							   setting_shown(settings, cause)));
		return;
	}
}

void
notice_unused_settings(const Settings *settings, const Changes *changes)
{
	if (!settings_use_sasl(settings))
		notice_unused(settings, changes, "sasl.", SETTING_SECURITY_PROTOCOL);
	if (!settings_use_tls(settings))
		notice_unused(settings, changes, "ssl.", SETTING_SECURITY_PROTOCOL);
	if (setting_enum(settings, SETTING_DELIVERY_GUARANTEE) != KAFKA_EXACTLY_ONCE)
		notice_unused(settings, changes, "transaction", SETTING_DELIVERY_GUARANTEE);
}
