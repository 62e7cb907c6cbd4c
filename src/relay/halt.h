/* Why a relay has paused its own producer.  These are stored, and shown by kproducer.status. */
#ifndef RELAY_HALT_H
#define RELAY_HALT_H

#define HALTED_BY_RIVAL "another server is publishing as this producer"
#define HALTED_BY_HISTORY                                                                          \
	"this database lacks messages that its producer has published, so it is a restored backup or " \
	"a copy"
#define HALTED_BY_CLUSTER "a different Kafka cluster answers at bootstrap.servers"

#endif
