/*
 * A database in memory.  Every change goes through db_set(), whose undo log plays the part of WAL:
 * its length is the LSN, and a crash winds it back to some commit after the last flush.
 */
#ifndef SIM_DATABASE_H
#define SIM_DATABASE_H

#include "format/suspects.h"
#include "support/model.h"

#define MAX_TRANSACTIONS 100
#define MAX_MESSAGES 400
#define TOPIC_COUNT 3

/* What the application sends.  These facts outlive every crash. */
typedef struct SentMessage
{
	int transaction;
	int ordinal;
	int topic;
	int key; /* -1 for null */
	int32_t partition;
	int32_t size;
	bool marked; /* as invalid, for a topic that minds */
	bool has_schema;
	bool excused;				 /* it was in a topic that was deleted */
	bool was_resent;			 /* by a settlement, so its receipt has the first copy's offset */
	uint32_t pending_at_replays; /* a bit for each replay that must go ahead of it */
} SentMessage;

typedef struct SentTransaction
{
	int64_t position;
	uint64_t incarnation;
	int first_message;
	int message_count;
	/* By a counter of events: */
	int64_t began_to_commit;
	int64_t committed;
	bool is_decided; /* a transaction manager never changes its mind */
	bool is_aborted;
	int replay; /* from 1 if it is the copies of a replay; otherwise 0 */
} SentTransaction;

typedef struct Workload
{
	SentTransaction transactions[MAX_TRANSACTIONS];
	int transaction_count;
	SentMessage messages[MAX_MESSAGES];
	int message_count;
	int64_t events;
	int replays;
	int resends;
	bool resent_blindly; /* a marker was dropped, and the offsets were lost in a crash */
} Workload;

typedef enum RowState
{
	ROW_NONE,
	ROW_UNCOMMITTED,
	ROW_PREPARED,
	ROW_COMMITTED,
	ROW_ABORTED
} RowState;

typedef struct PlacementRow
{
	int64_t round; /* 0 for none */
	int64_t partition;
	int64_t offset;
} PlacementRow;

typedef struct HeldRow
{
	int64_t number; /* 0 for none */
	int64_t lane;
	int64_t refused;
	int64_t parked;
	int64_t release; /* 0 while it is held */
	int64_t discarded;
	int64_t new_topic; /* its index plus 1, or 0 while it has the one that it was sent to */
	int64_t is_dead_letter;
} HeldRow;

typedef struct SuspectRow
{
	int64_t exists;
	int64_t stage;
	int64_t round;
	int64_t open_through;
	int64_t first_offset;
	int64_t end_offset;
} SuspectRow;

typedef struct KeptRow
{
	int64_t suspect; /* 0 for a free row */
	int64_t offset;
	int64_t message;
} KeptRow;

#define MAX_PARTITIONS 32
#define MAX_KEPT (2 * MAX_MESSAGES)
#define MAX_SEALS 1024

/* Rows are indexed by the workload's transactions and messages. */
typedef struct Tables
{
	int64_t states[MAX_TRANSACTIONS];
	int64_t commit_lsns[MAX_TRANSACTIONS];
	PlacementRow placements[MAX_MESSAGES];
	HeldRow held[MAX_MESSAGES];
	int64_t seals[MAX_SEALS]; /* rounds, by their number modulo the size */
	int64_t receipt;		  /* in the text of all receipts; -1 for none */
	int64_t decisions;
	int64_t mends;
	int64_t replay_request; /* the topic's index plus 1, or 0 */
	SuspectRow suspects[TOPIC_COUNT][MAX_PARTITIONS];
	KeptRow kept[MAX_KEPT];
} Tables;

typedef struct Undo
{
	int32_t word; /* of the tables; -1 marks a commit */
	int64_t value;
} Undo;

typedef struct Database
{
	Workload *workload;
	Tables tables;
	WireWriter receipts;
	Undo *wal;
	int lsn;
	int wal_capacity;
	int durable_lsn;

	/* Shared memory: */
	uint64_t incarnation;
	int64_t first_position;
	int64_t next_position;
	bool in_flight[MAX_TRANSACTIONS];
} Database;

typedef struct HeldScan
{
	Lane lane;		/* without a topic, the scan is of one number */
	int key_number; /* of a chain, whose lane does not matter; otherwise -1 */
	bool backward;
	int message;
	HeldEntry entry;
	uint8_t id[MESSAGE_ID_SIZE];
	char key[16];
} HeldScan;

struct Store
{
	Database *db;
	int began_at_lsn;
	int needed_lsn;
	int commits_to_live; /* the relay dies in place of that commit; negative for never */
	int died_at_lsn;	 /* negative while it lives */
	bool holds_are_locked;
	bool user_has_lock;

	int64_t in_flight[MAX_TRANSACTIONS];
	int64_t first_position;
	int64_t last_position;
	int next_transaction;
	SurveyedTransaction surveyed;
	Span span;
	int next_message;
	Cursor delivered_from;
	Cursor delivered_to;
	int next_delivered;
	DeliveredMessage delivered;
	HeldScan lane;
	HeldScan chain;
	StoredMessage current;
	char key[16];
	char value[4096];
};

extern const char *const topic_names[TOPIC_COUNT];

/* database.c */
extern void db_init(Database *db, Workload *workload);
extern void db_copy(Database *to, const Database *from);
extern void db_free(Database *db);
extern void db_set(Database *db, int64_t *word, int64_t value);
extern void db_commit(Database *db);
extern void db_undo(Database *db, int lsn);
/* Loses what was committed after the given point, and begins a new incarnation. */
extern void db_recover(Database *db, int lsn, uint64_t incarnation);
extern void db_last_receipt(const Database *db, Cursor *cursor);
extern void db_receipt_of(const Database *db, int64_t round, Cursor *cursor);
extern int64_t db_receipt_round(const Database *db, int64_t round);
extern bool db_is_held(const Database *db, int message);
extern bool db_is_delivered(const Database *db, const Cursor *cursor, int message);
/* What was sent, as redirecting or dead-lettering has changed it. */
extern SentMessage db_message(const Database *db, int message);
extern bool db_share_chain(const Database *db, int a, int b);
extern bool in_one_chain(const SentMessage *a, const SentMessage *b);

/* store.c */
extern void store_init(Store *store, Database *db);
extern const StoredMessage *store_load(Store *store, int message);
extern int message_of_value(Bytes value);

/* checks.c */
extern _Noreturn void violation(const char *format, ...) KAFKA_PRINTF(1, 2);

#endif
