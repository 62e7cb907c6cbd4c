/*
 * The reasons why a capture's topic may disagree with its table, kept in kproducer.capture_faults
 * until they are mended.  Before ALTER EXTENSION has created that table, they are only warned of.
 */
#ifndef CAPTURE_STATE_FAULTS_H
#define CAPTURE_STATE_FAULTS_H

#include "capture/definition.h"

/* The most urgent comes first. */
typedef enum FaultKind
{
	/* These last as long as their cause. */
	FAULT_TRIGGER,
	FAULT_KEY,
	FAULT_CONDITION,
	/* The topic may have keys that the table has not.  Only the user can settle that. */
	FAULT_STALE_KEYS,
	/* The table may have rows that the topic has not.  A backfill mends that. */
	FAULT_UNSENT_ROWS,
	ALL_FAULTS
} FaultKind;

typedef struct Fault
{
	FaultKind kind;
	const char *cause; /* a sentence */
	Oid partition;	   /* if only its rows are unsent */
	int64 id;
} Fault;

/* Whether the catalog is that of 0.2.0 or later. */
extern bool faults_are_tracked(void);

/* The faults of a kind, or all, oldest first. */
extern List *faults_of(Oid table, FaultKind kind);

/* Neither waits for another transaction, so an application's write can call them. */
extern void fault_record(const Definition *definition, Fault fault);
extern void fault_report(const Definition *definition, Fault fault); /* also gives a warning */

extern void faults_clear(Oid table, FaultKind kind);
extern void fault_clear(Oid table, const Fault *fault);

/*
 * Keys stay in a topic when its capture ends or moves on.  The first call remembers that, and the
 * second reports them as stale to the next capture of that topic.
 */
extern void faults_leave_topic(const Definition *definition, bool table_had_rows);
extern void faults_enter_topic(const Definition *definition, bool accepts_keys);

/* What the user should do, in sentences. */
extern char *fault_remedy(const Definition *definition, const Fault *fault);

/* The table or partition whose backfill mends these unsent rows. */
extern Oid fault_backfill_target(const Definition *definition, const Fault *fault);

#endif
