/* Starts the counting afresh, for a reader that keeps the totals itself. */
#ifndef KAFKA_PRODUCER_METRICS_RESET_H
#define KAFKA_PRODUCER_METRICS_RESET_H

#include "kafka/producer/metrics.h"

/* The producer may be NULL. */
extern void kafka_reset_metrics(KafkaClient *client, KafkaProducer *producer);

#endif
