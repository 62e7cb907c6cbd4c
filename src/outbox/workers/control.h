/* How backends tell relays that something has changed, and keep them out of the way of DDL. */
#ifndef OUTBOX_WORKERS_CONTROL_H
#define OUTBOX_WORKERS_CONTROL_H

/* Activates a new producer, and has its relay started at commit. */
extern void control_producer_created(int number);

/* Once the transaction has committed, has this database's relays look for whatever it changed. */
extern void wake_relays_at_commit(void);

extern void control_init(void);

#endif
