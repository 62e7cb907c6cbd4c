/* The process that starts the other background workers. */
#ifndef RELAY_LAUNCHER_H
#define RELAY_LAUNCHER_H

extern void launcher_register(void);

/* Entry points of the background workers. */
extern PGDLLEXPORT void kproducer_launcher_main(Datum argument);
extern PGDLLEXPORT void kproducer_discovery_main(Datum database);
extern PGDLLEXPORT void kproducer_relay_main(Datum slot);
extern PGDLLEXPORT void kproducer_acknowledger_main(Datum slot);
extern PGDLLEXPORT void kproducer_lease_keeper_main(Datum slot);
extern PGDLLEXPORT void kproducer_puller_main(Datum slot);

#ifdef KPRODUCER_TESTING
/* The relay kills itself when the publisher comes to this PublisherStep, unless it is -1. */
extern int crash_step;
#endif

#endif
