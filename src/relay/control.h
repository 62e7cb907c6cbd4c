/* How backends tell relays that something has changed, and keep them out of the way of DDL. */
#ifndef RELAY_CONTROL_H
#define RELAY_CONTROL_H

/* Writes the activation mark. */
extern void control_producer_created(int number);

/* Has this database's relays look again once the transaction has committed. */
extern void control_settings_changed(void);

extern void control_init(void);

#endif
