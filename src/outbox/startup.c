/* What the server was like when it started or was promoted, which its tables do not tell later. */
#include "postgres.h"

#include <unistd.h>

#include "access/twophase.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/snapmgr.h"

#include "base/host.h"
#include "outbox/startup.h"

typedef struct Startup
{
	bool was_standby;
	slock_t mutex;
	int running_count; /* negative until the array is filled, after which it never changes */
	TransactionId running[FLEXIBLE_ARRAY_MEMBER];
} Startup;

static Startup *startup;

Size
startup_size(void)
{
	return add_size(sizeof(Startup),
					mul_size(MaxBackends + max_prepared_xacts, sizeof(TransactionId)));
}

void
startup_attach(void)
{
	bool found;

	startup = ShmemInitStruct("kproducer startup", startup_size(), &found);
	if (found)
		return;

	/* This runs before recovery does, and promotion removes the file. */
	startup->was_standby = access(STANDBY_SIGNAL_FILE, F_OK) == 0;
	startup->running_count = -1;
	SpinLockInit(&startup->mutex);
}

bool
started_as_standby(void)
{
	return startup->was_standby;
}

static int
running_count(void)
{
	SpinLockAcquire(&startup->mutex);

	int count = startup->running_count;

	SpinLockRelease(&startup->mutex);
	return count;
}

void
startup_remember_prepared(void)
{
	if (running_count() >= 0 || RecoveryInProgress())
		return;

	/* Unlike the transaction's snapshot, this one never waits for a serializable transaction. */
	InvalidateCatalogSnapshot();

	Snapshot snapshot = GetCatalogSnapshot(RelationRelationId);

	host_assert(snapshot->xcnt <= (uint32) (MaxBackends + max_prepared_xacts));
	SpinLockAcquire(&startup->mutex);
	if (startup->running_count < 0)
	{
		memcpy(startup->running, snapshot->xip, snapshot->xcnt * sizeof(TransactionId));
		startup->running_count = (int) snapshot->xcnt;
	}
	SpinLockRelease(&startup->mutex);
}

bool
was_prepared_at_startup(TransactionId xid)
{
	startup_remember_prepared();
	for (int i = running_count() - 1; i >= 0; i--)
		if (TransactionIdEquals(startup->running[i], xid))
			return true;
	return false;
}
