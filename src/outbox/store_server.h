/* The store of store.h on PostgreSQL: what its relay needs besides that interface. */
#ifndef OUTBOX_STORE_SERVER_H
#define OUTBOX_STORE_SERVER_H

#include "outbox/held/held.h"
#include "outbox/read/reader.h"
#include "outbox/shared.h"
#include "outbox/read/history.h"
#include "format/suspects.h"

typedef struct HeldScan
{
	ChainScan chain;
	MemoryContext context;	   /* reset when the scan starts anew */
	MemoryContext row_context; /* reset for each row */
	HeldEntry entry;
} HeldScan;

struct Store
{
	Slot *slot;
	int producer;
	Oid extension;
	Oid ring_identity;
	bool (*settings_are_current)(void);

	XLogRecPtr needed_lsn;
	bool needs_all_wal;			  /* a survey saw a commit whose end is not known */
	bool is_settings_change_open; /* at the last survey */
	int64 *in_flight;
	int in_flight_count;
	int64 page_round;
	int32 page_number;

	/* These last for one transaction. */
	struct StoreTransaction
	{
		Ring *ring;
		MemoryContext scratch; /* reset for each held message */
		Snapshot survey_snapshot;
		SnapshotData dirty;
		ChunkScan transactions;
		SurveyedTransaction surveyed;
		Reader *reader;
		Relation held;
		Relation released;
		HeldScan lane;
		HeldScan chain;
		bool has_unseen_holds; /* changes that the snapshot does not show yet */
		StoredMessage held_message;
		struct DeliveredWalk *delivered_walk;
		DeliveredMessage delivered;
		MemoryContext suspect_scratch;
		bool has_receipt;
	} open;
};

/* Needs a transaction, which the store outlives. */
extern Store *store_create(Slot *slot, bool (*settings_are_current)(void));

/* For any transaction that changes what a relay runs on. */
extern void store_note_settings_change(void);

/* Opens the transaction unless it is open.  Ends the process if the extension has been dropped. */
extern void store_begin(Store *store);

/* After an error. */
extern void store_abort(Store *store);

#endif
