/* Arguments that several SQL functions take. */
#ifndef API_ARGUMENTS_H
#define API_ARGUMENTS_H

#include "datatype/timestamp.h"
#include "fmgr.h"

#include "settings/producers.h"

/* The producer that an optional argument names, or else the default one. */
extern const Producer *producer_argument(FunctionCallInfo fcinfo, int number);

/* Likewise, or else all of them. */
extern List *producers_argument(FunctionCallInfo fcinfo, int number);

/* When a timeout that begins now will end. */
extern TimestampTz deadline_argument(FunctionCallInfo fcinfo, int number);

extern void require_argument(FunctionCallInfo fcinfo, int number, const char *name);

#endif
