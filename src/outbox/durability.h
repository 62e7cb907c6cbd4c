/* Whether a commit can still be lost to a crash, or to a failover to a synchronous standby. */
#ifndef OUTBOX_DURABILITY_H
#define OUTBOX_DURABILITY_H

#include "access/xlogdefs.h"

/* At or after every commit that is visible now. */
extern XLogRecPtr end_of_inserted_wal(void);

/* Flushes WAL if it must, but does not wait for standbys. */
extern bool wal_is_durable(XLogRecPtr lsn);

#endif
