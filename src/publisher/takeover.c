/* The rule that keeps a restored backup or a clone from publishing in place of its original. */
#include "publisher/takeover.h"

#include <stdio.h>

#include "publisher/plan.h"

bool
takeover_lacks_nothing(Store *store, const char *kafka_cursor)
{
	Cursor kafka;
	Cursor receipt;

	if (kafka_cursor == NULL || !cursor_decode(bytes_of_string(kafka_cursor), &kafka))
		return true;
	store_last_receipt(store, &receipt);

	/*
	 * Each incarnation starts at a higher position than those before it.  The one that wrote the
	 * last receipt has dealt with any earlier cursor.  A later one ran on another server.
	 */
	if (kafka.incarnation != receipt.incarnation)
		return kafka.first_position < receipt.first_position;
	return has_last_published(store, &receipt, &kafka) &&
		   adopt_cursor(store, &receipt, &kafka) != ADOPTION_UNSAFE;
}

void
takeover_shorten_cursor(const char *kafka_cursor, char shortened[SHORT_CURSOR_SIZE])
{
	Cursor kafka;
	char text[CURSOR_TEXT_SIZE];

	if (kafka_cursor == NULL || !cursor_decode(bytes_of_string(kafka_cursor), &kafka))
		return;
	cursor_encode(&(Cursor){.incarnation = kafka.incarnation,
							.first_position = kafka.first_position,
							.high_water = kafka.high_water},
				  text);
	snprintf(shortened, SHORT_CURSOR_SIZE, "%.*s", SHORT_CURSOR_SIZE - 1, text);
}
