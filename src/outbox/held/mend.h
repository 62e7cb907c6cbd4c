/* Changing held messages.  Like other decisions, this keeps releases out until the commit. */
#ifndef OUTBOX_HELD_MEND_H
#define OUTBOX_HELD_MEND_H

#include "format/message.h"

/* Changes anything but the id and the key, or raises an error. */
typedef void (*Mender)(Message *message, void *argument);

/* These take the messages' refusals away, and return how many they changed. */
extern int64 mend_message(int producer, const uint8 *id, Mender mender, void *argument);
extern int64 mend_topic(int producer, Bytes topic, Mender mender, void *argument);

#endif
