/* Whether a producer may publish from this database. */
#ifndef OUTBOX_ACTIVATION_H
#define OUTBOX_ACTIVATION_H

typedef struct Activation
{
	bool is_paused;	   /* by the user */
	bool is_valid;	   /* this database is the one that was activated, or a physical copy of it */
	int64 token;	   /* new with each activation */
	bool is_forced;	   /* to take over from a live server, and has yet to */
	bool is_successor; /* resumed or promoted here, and has yet to write a receipt */

	/* What the relay has noted since.  Each may be NULL. */
	char *bootstrap_servers;
	char *cluster_id; /* found at those */
	char *halt_reason;
} Activation;

extern void activation_read(int producer, Activation *activation);

/* Whether it is valid.  Quick once it has been, since only dropping the extension undoes that. */
extern bool activation_was_seen(int producer, Oid ring);

extern void activation_pause(int producer);
extern void activation_resume(int producer, bool force);

/* Stores the relay's notes, and whether the activation is still forced or a successor. */
extern void activation_annotate(int producer, const Activation *activation);

#endif
