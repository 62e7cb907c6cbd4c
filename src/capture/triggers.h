/*
 * A capture's triggers: one for rows, which PostgreSQL gives to every partition, and one for
 * TRUNCATE, which we do.
 */
#ifndef CAPTURE_TRIGGERS_H
#define CAPTURE_TRIGGERS_H

#include "utils/relcache.h"

#include "capture/definition.h"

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

#endif
