/* Kafka's rule for topic names. */
#ifndef SERIALIZE_TOPIC_H
#define SERIALIZE_TOPIC_H

#include "base/bytes.h"

/* A sentence that says why Kafka would refuse the name, or NULL. */
extern const char *topic_name_problem(Bytes topic);

/* Raises an error if there is such a problem. */
extern void check_topic_name(Bytes topic);

#endif
