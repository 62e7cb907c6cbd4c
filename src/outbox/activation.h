/*
 * Whether a producer may publish from this database.  It may only if it has been activated here, by
 * its first configure() or by resume(), and neither the user nor its relay has paused it since.
 */
#ifndef OUTBOX_ACTIVATION_H
#define OUTBOX_ACTIVATION_H

/* Why a relay has paused its own producer.  These are stored, and shown by kproducer.status. */
#define PAUSED_FOR_RIVAL "another server is publishing as this producer"
#define PAUSED_FOR_HISTORY                                                                         \
	"this database lacks messages that its producer has published, so it is a restored backup or " \
	"a copy"
#define PAUSED_FOR_CLUSTER "a different Kafka cluster answers at bootstrap.servers"

typedef struct Activation
{
	bool is_paused;			   /* by the user */
	bool is_pause_uncommitted; /* so the relay does not know of it */
	bool is_valid;	   /* this database is the one that was activated, or a physical copy of it */
	int64 token;	   /* new with each activation */
	bool is_forced;	   /* resumed with force, and has yet to take the lease */
	bool is_successor; /* resumed or promoted here, and has yet to write a receipt */

	/* What the relay has found out since.  Each may be NULL. */
	char *bootstrap_servers;
	char *cluster_id; /* of the cluster that answered at those servers */
	char *pause_reason;
} Activation;

extern void activation_read(int producer, Activation *activation);

/* Whether it is valid.  Quick once it has been, since only dropping the extension undoes that. */
extern bool activation_was_seen(int producer, Oid ring);

/* Keeps pause and resume out until the transaction ends. */
extern void activation_lock_pause(int producer);

extern void activation_pause(int producer);
extern void activation_resume(int producer, bool force);

/* For the relay: stores all but is_paused and is_valid. */
extern void activation_save(int producer, const Activation *activation);

#endif
