/* What the two halves of format debezium share. */
#ifndef CAPTURE_FORMATS_DEBEZIUM_H
#define CAPTURE_FORMATS_DEBEZIUM_H

#include "capture/formats/debezium_struct.h"

/* The JSON of the envelope's schema. */
extern char *envelope_schema(const Definition *definition, const Struct *row);

/* Why a serializer of the topic cannot take envelopes, or NULL. */
extern const char *serializer_problem(const Definition *definition, SerializerKind kind);

extern const void *prepare_envelope(const CapturedTable *table, Relation relation);
extern void send_envelope(const CapturedTable *table, const Event *event);

#endif
