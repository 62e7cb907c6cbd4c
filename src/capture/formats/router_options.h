/* The properties of Debezium's outbox event router. */
#ifndef CAPTURE_FORMATS_ROUTER_OPTIONS_H
#define CAPTURE_FORMATS_ROUTER_OPTIONS_H

#include "utils/relcache.h"

#include "capture/options.h"
#include "serialize/types.h"

/* The parts that columns play in an event. */
typedef enum Part
{
	PART_ID,
	PART_KEY,
	PART_PAYLOAD,
	PART_ROUTE,
	PART_TIMESTAMP,
	PART_HEADER,
	PART_ENVELOPE,
	PART_PARTITION
} Part;

typedef struct EventField
{
	Part part;
	const char *column;
	const char *alias;
} EventField;

/* How a row's route becomes its topic: by a prefix, or else by arguments for regexp_replace(). */
typedef struct Routing
{
	const char *prefix;
	text *pattern;
	text *replacement;
} Routing;

extern const Option router_options[];

/* A list of EventField.  Like the next, raises an error on an option that makes no sense. */
extern List *router_placements(const Definition *definition);
extern Routing router_routing(const Definition *definition);
extern Routing java_routing(const char *regex, const char *replacement);
extern Bytes route_to_topic(const Routing *routing, Bytes route);

extern bool type_can_play(const SqlType *type, Part part);
extern void router_define(Definition *definition, Relation relation);
extern void router_rename_column(Definition *definition, const char *from, const char *to);

#endif
