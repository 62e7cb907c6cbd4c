/* Running what a table's owner wrote, with that owner's rights and no more. */
#ifndef PG_OWNER_H
#define PG_OWNER_H

typedef struct Caller
{
	Oid user;
	int security_context;
	int guc_level;
} Caller;

/*
 * Becomes the role, security-restricted, with the settings that parsing and deparsing depend on
 * fixed.  An abort undoes this as well.
 */
extern Caller become_role(Oid role);
extern void resume_caller(Caller caller);

/*
 * Calls the function as that role in a subtransaction.  Returns NULL, or the message of the error
 * that it raised.  A cancel, a deadlock and their like are raised again.
 */
extern char *try_as_role(Oid role, void (*function)(void *), void *argument);

#endif
