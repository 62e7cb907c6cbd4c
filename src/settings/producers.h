/* The configured producers and their settings, cached in each process. */
#ifndef SETTINGS_PRODUCERS_H
#define SETTINGS_PRODUCERS_H

#include "nodes/pg_list.h"
#include "utils/uuid.h"

#include "settings/settings.h"
#include "base/bytes.h"

#define DEFAULT_PRODUCER "default"

typedef struct Producer
{
	int number; /* 0 to 7; part of the names of its outbox tables */
	const char *name;
	pg_uuid_t identity;		  /* random; transactional.id and the group derive from it */
	const Settings *settings; /* without any topic's overrides */
} Producer;

/*
 * All of these need a transaction, check no privilege and see the latest committed settings plus
 * the transaction's own.  Results stay valid until the end of the transaction.
 */
extern const Producer *producer_by_name(const char *name, bool missing_ok);
extern const Producer *producer_by_number(int number); /* NULL if there is none */
extern List *all_producers(void);
extern const Settings *topic_settings(const Producer *producer, Bytes topic);

/* The Producer of that name, or NULL. */
extern Producer *producer_in_list(List *producers, const char *name);

/* TopicLimits (see tables.h), valid until the end of the transaction. */
extern List *cached_topic_limits(void);

/* Whether it is set for the producer or for any of its topics. */
extern bool producer_has_setting(const Producer *producer, SettingId id);

/* Changes whenever this process has been told that producers or settings may have changed. */
extern uint64 producers_generation(void);

/* Its names in Kafka, palloc'd.  Unless transactional.id is set, all begin with KAFKA_NAME_PREFIX.
 */
#define KAFKA_NAME_PREFIX "kproducer-"
extern char *producer_transactional_id(const Producer *producer);
extern char *producer_cursor_group(const Producer *producer);
extern char *producer_lease_group(const Producer *producer);

/* Raises if Kafka would refuse the name. */
extern void check_topic_name(Bytes topic);

/* Raises if kproducer.limit_topics() keeps the current user from this topic. */
extern void check_topic_permission(Bytes topic);

#endif
