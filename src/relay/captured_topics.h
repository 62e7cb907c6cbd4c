/* The topics that mirror a table, so that each key's last message must agree with it. */
#ifndef RELAY_CAPTURED_TOPICS_H
#define RELAY_CAPTURED_TOPICS_H

#include "base/bytes.h"

/* Reads the captures once in a transaction. */
extern bool topic_mirrors_table(Bytes topic);

#endif
