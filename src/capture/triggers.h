/*
 * A capture's triggers: one for rows, which PostgreSQL gives to every partition, and one for
 * TRUNCATE, which we do.
 */
#ifndef CAPTURE_TRIGGERS_H
#define CAPTURE_TRIGGERS_H

#include "utils/relcache.h"

#include "capture/definition.h"

#define TRIGGER_NAME_PREFIX "_kproducer_"

static inline bool
is_our_trigger_name(const char *name)
{
	return strncmp(name, TRIGGER_NAME_PREFIX, strlen(TRIGGER_NAME_PREFIX)) == 0;
}

/* For a table that is not captured yet. */
extern char *choose_trigger_name(Relation relation);
extern bool is_trigger_of(const Definition *definition, const char *trigger_name);

/* Both cover the partitions.  A trigger that exists already, or is missing, is no error. */
extern void create_triggers(const Definition *definition);
extern void drop_triggers(const Definition *definition);

/* For a partition, and its own partitions, that has joined or left the captured table. */
extern void create_truncate_triggers(const Definition *definition, Oid partition);
extern void drop_truncate_triggers(const Definition *definition, Oid partition);

extern bool has_truncate_trigger(const Definition *definition, Oid table);

typedef struct TriggerProblem
{
	const char *cause; /* a sentence, or NULL if all is well */
	bool missing;	   /* and not just disabled */
} TriggerProblem;

/*
 * Looks at the triggers of the captured table or a partition, and of the partitions below it.
 * ENABLE TRIGGER takes ALWAYS away from a trigger; with `restore_mode`, this gives it back.
 */
extern TriggerProblem check_triggers(const Definition *definition, Oid subtree, bool restore_mode);

/* Version 0.1.0 gave a partitioned table in format outbox a trigger for inserts only. */
extern void update_released_triggers(const Definition *definition);

#endif
