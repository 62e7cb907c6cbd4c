/* Keeping the relay at work when the outbox's file system fills up.  Only the relay calls these. */
#ifndef OUTBOX_DISK_H
#define OUTBOX_DISK_H

/* Whether space is so short that delivered history must go.  If not, this refills the reserve. */
extern bool disk_is_low(void);

/* Whether it is so short that the relay should write only what it cannot do without. */
extern bool disk_is_full(void);

/* Call just before a write that may add this many pages.  Frees what is missing from the reserve.
 */
extern void disk_make_room(int pages);

#endif
