/* How busy the server's machine is. */
#ifndef RELAY_MACHINE_LOAD_H
#define RELAY_MACHINE_LOAD_H

/* The share of the processors' recent time that was not idle.  Waiting for a disk is not idle. */
extern double machine_load(int64 now_us);

#endif
