/* What the server was like when it started or was promoted, which its tables do not tell later. */
#ifndef OUTBOX_STARTUP_H
#define OUTBOX_STARTUP_H

extern Size startup_size(void);
extern void startup_attach(void);

/* Archive recovery does not count. */
extern bool started_as_standby(void);

/* Must be called before each COMMIT PREPARED.  Only the first call after recovery does anything. */
extern void startup_remember_prepared(void);

/* For a transaction that began before this server started: whether recovery left it prepared. */
extern bool was_prepared_at_startup(TransactionId xid);

#endif
