/* Look-ups in the table of error codes. */
#include "kafka/protocol/errors.h"

typedef struct ErrorEntry
{
	const char *name;
	KafkaErrorClass kind;
} ErrorEntry;

static const ErrorEntry *
error_entry(int code)
{
	/* Codes start at -1 and have no holes. */
#define ENTRY(name, code, kind) [(code) + 1] = {#name, KAFKA_CLASS_##kind},
	static const ErrorEntry entries[] = {KAFKA_ERRORS(ENTRY)};
	static const ErrorEntry unknown = {"an unknown error code", KAFKA_CLASS_UNEXPECTED};
	const int count = (int) (sizeof(entries) / sizeof(entries[0]));

	return code >= -1 && code + 1 < count ? &entries[code + 1] : &unknown;
}

const char *
kafka_error_name(int code)
{
	return error_entry(code)->name;
}

KafkaErrorClass
kafka_error_class(int code)
{
	return error_entry(code)->kind;
}
