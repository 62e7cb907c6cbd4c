/* A producer's settings, in the form that the publisher takes.  Strings are palloc'd. */
#ifndef CONNECT_PUBLISHER_OPTIONS_H
#define CONNECT_PUBLISHER_OPTIONS_H

#include "settings/producers.h"
#include "publisher/publisher.h"

extern LeaseConfig lease_options(const Producer *producer);
extern PublisherConfig publisher_options(const Producer *producer);
extern KafkaTopicConfig topic_options(const Settings *settings);

#endif
