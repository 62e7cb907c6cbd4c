/*
 * A commit can be visible before it is durable: under synchronous_commit = off or local, or when
 * its wait for a standby was cancelled.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/lwlock.h"

#include "outbox/durability.h"

XLogRecPtr
end_of_inserted_wal(void)
{
	XLogRecPtr next_record = GetXLogInsertRecPtr();
	uint64 header_size = XLogSegmentOffset(next_record, wal_segment_size) < XLOG_BLCKSZ
							 ? SizeOfXLogLongPHD
							 : SizeOfXLogShortPHD;

	/* After a full page this is past the next page's header, which cannot be flushed yet. */
	return next_record % XLOG_BLCKSZ == header_size ? next_record - header_size : next_record;
}

bool
wal_is_durable(XLogRecPtr lsn)
{
	XLogFlush(lsn);
	if (max_wal_senders == 0 || SyncRepStandbyNames == NULL || SyncRepStandbyNames[0] == '\0')
		return true;

	LWLockAcquire(SyncRepLock, LW_SHARED);

	bool is_replicated = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH] >= lsn;

	LWLockRelease(SyncRepLock);
	return is_replicated;
}
