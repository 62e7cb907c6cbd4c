/* One run of kproducer.diagnose(). */
#ifndef API_DIAGNOSE_DIAGNOSIS_H
#define API_DIAGNOSE_DIAGNOSIS_H

#include "nodes/execnodes.h"

#include "kafka/client/probe.h"
#include "connect/link.h"

typedef struct Diagnosis
{
	const Producer *producer;
	ReturnSetInfo *result;
	Link *link;
	KafkaProbe *probe;	   /* one that works, or NULL */
	KafkaProbe *candidate; /* one that is being tried */
} Diagnosis;

extern void step_passed(Diagnosis *diagnosis, const char *step, const char *detail);
extern void step_failed(Diagnosis *diagnosis, const char *step, const char *detail,
						const char *hint);

/* Waits for the answer, and can be cancelled. */
extern const KafkaAnswer *ask(Diagnosis *diagnosis, KafkaProbe *probe, KafkaQuestion question,
							  const char *key, const char *topic);
extern void wait_until(Diagnosis *diagnosis, int64 deadline_us);

/* reach.c: true if it leaves a probe that works. */
extern bool diagnose_reach(Diagnosis *diagnosis);

/* access.c */
extern void diagnose_access(Diagnosis *diagnosis, List *topics);

/* registry.c */
extern void diagnose_registry(Diagnosis *diagnosis, List *topics);

#endif
