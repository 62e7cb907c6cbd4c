/* Running a user's code with its owner's rights, and no more. */
#ifndef PG_OWNER_H
#define PG_OWNER_H

typedef struct Caller
{
	Oid user;
	int security_context;
	int guc_level;
} Caller;

/*
 * Switches to the role, in a security-restricted operation and with a safe search_path.  The second
 * also fixes DateStyle and the like.  resume_caller() undoes all of it, and so does an abort.
 */
extern Caller become_role(Oid role);
extern Caller become_role_in_fixed_style(Oid role);
extern void resume_caller(Caller caller);

/*
 * Calls the function as that role in a subtransaction.  Returns NULL, or the message of the error
 * that it raised.  A cancel, a deadlock and their like are raised again.
 */
extern char *try_as_role(Oid role, void (*function)(void *), void *argument);

#endif
