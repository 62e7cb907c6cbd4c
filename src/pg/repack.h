/* Lets pg_repack see the writes that we make without the executor. */
#ifndef PG_REPACK_H
#define PG_REPACK_H

#include "commands/trigger.h"

/* The event is TRIGGER_EVENT_INSERT or _DELETE.  Does nothing unless pg_repack is at work. */
extern void repack_note_change(Relation table, TriggerEvent event, HeapTuple tuple);

#endif
