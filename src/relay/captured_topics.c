#include "postgres.h"

#include "utils/memutils.h"

#include "capture/definition.h"
#include "capture/format.h"
#include "relay/captured_topics.h"

static List *definitions; /* in TopTransactionContext */
static bool is_loaded;

static void
forget(void *argument)
{
	is_loaded = false;
}

bool
topic_mirrors_table(Bytes topic)
{
	static MemoryContextCallback at_end = {forget};
	ListCell *cell;

	if (!is_loaded)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		definitions = all_definitions();
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
		is_loaded = true;
		MemoryContextSwitchTo(caller);
	}
	foreach (cell, definitions)
	{
		const Definition *definition = lfirst(cell);

		if (!definition->format->is_log && bytes_equal(bytes_of_string(definition->topic), topic))
			return true;
	}
	return false;
}
