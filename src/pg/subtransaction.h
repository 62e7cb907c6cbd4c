/* Running code whose errors must not end the transaction. */
#ifndef PG_SUBTRANSACTION_H
#define PG_SUBTRANSACTION_H

/* Returns the error that the function raised, in the current memory context, or NULL. */
extern ErrorData *try_in_subtransaction(void (*function)(void *), void *argument);

/*
 * The same, but it returns only the message.  An error that says nothing about the work itself,
 * such as a cancel, a deadlock or a full disk, is raised again.
 */
extern char *try_unless_transient(void (*function)(void *), void *argument);

#endif
