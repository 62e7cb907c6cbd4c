/*
 * The part of the store that remembers suspect partitions: those where Kafka may have dropped a
 * transaction's marker (kafka/producer/markers.h).  Each keeps copies of the committed
 * messages that may still be open there, so that the outbox can be reclaimed while it is offline.
 */
#ifndef FORMAT_SUSPECTS_H
#define FORMAT_SUSPECTS_H

#include "format/store.h"

/* Messages whose offsets a crash has lost are kept under numbers from here on, in their order. */
#define UNKNOWN_OFFSETS (INT64_MAX / 2)

/* These numbers are stored. */
typedef enum SuspectStage
{
	SUSPECT_WATCHED = 0, /* no committed message has been seen open */
	SUSPECT_OPEN = 1,	 /* one has; if it is open no more, it was aborted */
	SUSPECT_COMMITTING = 2,
	SUSPECT_COMMITTED = 3, /* if it is open no more, it was committed */
	SUSPECT_RESENDING = 4,
	SUSPECT_RESENT = 5
} SuspectStage;

typedef struct Suspect
{
	char topic[MESSAGE_MAX_TOPIC_LEN + 1];
	int32_t partition;
	SuspectStage stage;
	int64_t round;		  /* the first that kept out of it, or the last that tried to settle it */
	int64_t open_through; /* the transaction is open until the stable offset is above this */
	int64_t first_offset; /* of the kept messages that are in it */
	int64_t end_offset;	  /* just past the last known offset of a kept message */
} Suspect;

typedef struct DeliveredMessage
{
	const Message *message;
	int32_t partition; /* -1 if unknown */
	int64_t offset;	   /* likewise */
} DeliveredMessage;

/* The round of the first receipt from this round on.  An adopted round has none of its own. */
extern int64_t store_receipt_round(Store *store, int64_t round);

/* Walks what the rounds after this one delivered, up to the last receipt.  Walk to the end. */
extern void store_seek_delivered(Store *store, int64_t after_round);
extern const DeliveredMessage *store_next_delivered(Store *store);

/* Like store_is_durable(), which at a gateway stays false until the producer has its epoch. */
extern bool store_suspects_are_durable(Store *store);

/* Advances in the order of topic and partition.  An empty topic name starts. */
extern bool store_next_suspect(Store *store, Suspect *suspect);

/* Fills in the rest, if the topic and partition are stored. */
extern bool store_find_suspect(Store *store, Suspect *suspect);
extern void store_write_suspect(Store *store, const Suspect *suspect);

/* Deletes its messages too. */
extern void store_delete_suspect(Store *store, const Suspect *suspect);

/* Does nothing if that offset is kept already. */
extern void store_keep_message(Store *store, const Suspect *suspect, int64_t offset,
							   const Message *message);

/* The first kept message at or above the offset, or NULL.  Valid until the next of these calls. */
extern const DeliveredMessage *store_kept_message(Store *store, const Suspect *suspect,
												  int64_t offset);

#endif
