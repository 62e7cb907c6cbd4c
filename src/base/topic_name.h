/* Kafka's rule for topic names. */
#ifndef BASE_TOPIC_NAME_H
#define BASE_TOPIC_NAME_H

#include "base/bytes.h"

#define MESSAGE_MAX_TOPIC_LEN 249

/* A sentence that says why Kafka would refuse the name, or NULL. */
extern const char *topic_name_problem(Bytes topic);

#endif
