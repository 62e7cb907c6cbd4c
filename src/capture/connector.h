/* The properties of a Debezium connector, as options of a capture. */
#ifndef CAPTURE_CONNECTOR_H
#define CAPTURE_CONNECTOR_H

#include "utils/relcache.h"

#include "capture/options.h"

/*
 * If the properties are a connector's whole configuration, this chooses the format, gives a notice
 * of those that do not concern us, and returns the rest as options.  Otherwise it returns them all.
 */
extern List *apply_connector(List *properties, const struct Format **format);

/* These read options that have regular expressions: selection.c */

/* Raises an error now on what would otherwise fail in a later command. */
extern void check_connector_options(const Definition *definition);

/* The items of a list of regular expressions, and whether one matches all of a name, in any case.
 */
extern List *split_patterns(const char *patterns);
extern bool matches_any(const char *patterns, const char *name);

/* Whether they match schema.table.column, or the bare name of the column. */
extern bool matches_column(const Definition *definition, const char *patterns, const char *column);

extern bool options_include_table(Jsonb *options, Oid table);
extern List *operations_of_options(const Definition *definition);
extern List *key_of_options(const Definition *definition, Relation relation); /* or NIL */

/* With `adjust`, the characters that Kafka forbids become "_", as in Debezium's topics. */
extern char *with_topic_prefix(const Definition *definition, const char *table, bool adjust);

/* The default topic.  That of format debezium is always adjusted. */
extern char *topic_of_options(const Definition *definition, bool adjust);

#endif
