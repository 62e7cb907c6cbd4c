/* One transaction's messages for one producer, laid out as the chunks that they will be. */
#ifndef OUTBOX_WRITE_LOG_H
#define OUTBOX_WRITE_LOG_H

#include "format/chunk.h"
#include "outbox/write/chunk_writer.h"

typedef struct MessageLog MessageLog;

typedef struct LogMark
{
	int64 bytes;
	int64 messages;
} LogMark;

/* Lives in TopTransactionContext, and spills to a temporary file. */
extern MessageLog *log_create(void);

/* Of all the transaction's logs, before it commits.  An abort closes them by itself. */
extern void logs_close_files(void);

/* Gives the message an id, and copies it. */
extern void log_append(MessageLog *log, Message *message);

/* Keeps its id, by which the copy cannot be found. */
extern void log_append_copy(MessageLog *log, const Message *message);

extern LogMark log_mark(const MessageLog *log);

/* Cannot fail, so it is safe while a subtransaction aborts. */
extern void log_cut_back(MessageLog *log, LogMark mark);

/* Valid until the log changes.  A chunk that is in the temporary file is read into `spare`. */
extern const StagedChunk *log_chunk(MessageLog *log, int32 number, StagedChunk *spare);

/*
 * Inserts the chunks.  The header is the first chunk's.  The landmark is this backend's last, and
 * may be moved here; without one, the messages cannot be found by id.
 */
extern void log_store(MessageLog *log, int producer, int segment, int64 position,
					  ChunkHeader header, Landmark *landmark);

/* The serial that this backend's next message id will have. */
extern int64 log_next_serial(void);

#endif
