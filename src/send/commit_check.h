/* Fails the commit of a transaction whose producer has been dropped since it sent. */
#ifndef SEND_COMMIT_CHECK_H
#define SEND_COMMIT_CHECK_H

#include "settings/producers.h"

/* Call for every message. */
extern void commit_check_note(const Producer *producer);

/* Call before stage_init(). */
extern void commit_check_init(void);

#endif
