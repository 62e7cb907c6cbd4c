/* The background worker that publishes one producer's outbox. */
#ifndef RELAY_RELAY_H
#define RELAY_RELAY_H

extern bool publishing_enabled;

#ifdef KPRODUCER_TESTING
/* The relay kills itself when the publisher comes to this PublisherStep, unless it is -1. */
extern int crash_step;
#endif

#endif
