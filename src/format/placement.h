/*
 * A placement is the partition and offset that a message got.  Placements are packed into pages, at
 * about two bytes each.
 *
 * A page lists the messages of part of a span, in order, and is stored under the address of the
 * first.  Pages therefore never overlap.
 */
#ifndef FORMAT_PLACEMENT_H
#define FORMAT_PLACEMENT_H

#include "format/cursor.h"

/* Released messages have this position, and the number of their release as ordinal. */
#define RELEASE_POSITION 0

#define PLACEMENT_HELD (-1)
#define PLACEMENT_PAGE_SIZE 3900
#define PLACEMENT_GUESSES 64

typedef struct Placement
{
	int64_t position;
	int64_t ordinal;
	int64_t offset;	   /* -1 if the broker gave none */
	int32_t partition; /* or PLACEMENT_HELD */
} Placement;

/* An offset is stored as its distance from the expected one, which is usually 0. */
typedef struct PlacementContext
{
	Placement last;
	uint64_t next_offset[PLACEMENT_GUESSES];
} PlacementContext;

typedef struct PlacementWriter
{
	PlacementContext context;
	MessageAddress first;
	int32_t len; /* 0 starts a new page */
	char page[PLACEMENT_PAGE_SIZE];
} PlacementWriter;

/* False if the page is full, or this message does not follow its last. */
extern bool placement_add(PlacementWriter *writer, const Placement *placement);

typedef struct PlacementReader
{
	PlacementContext context;
	Bytes rest; /* null once the page has proved corrupt */
} PlacementReader;

extern void placement_reader_init(PlacementReader *reader, MessageAddress first, Bytes page);

/* NULL at the end of the page. */
extern const Placement *placement_next(PlacementReader *reader);

#endif
