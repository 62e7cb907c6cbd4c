/* What the outbox does when PostgreSQL's own commands touch its tables. */
#ifndef OUTBOX_HOOKS_H
#define OUTBOX_HOOKS_H

extern void outbox_hooks_init(void);

#endif
