#ifndef CAPTURE_STATE_STATUS_H
#define CAPTURE_STATE_STATUS_H

#include "capture/definition.h"

/* The columns state and detail of kproducer.captures. */
typedef struct CaptureStatus
{
	const char *state;
	const char *detail; /* NULL if it is active */
} CaptureStatus;

/* Changes nothing and waits for no lock on the table, so it works on a standby and during DDL. */
extern CaptureStatus capture_status(const Definition *definition);

#endif
