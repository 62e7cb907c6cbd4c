/* Everything that differs between PostgreSQL versions. */
#ifndef KPRODUCER_COMPAT_H
#define KPRODUCER_COMPAT_H

#include "utils/wait_event.h"

#if PG_VERSION_NUM >= 170000
#define extension_wait_event(name) WaitEventExtensionNew(name)
#else
#define extension_wait_event(name) PG_WAIT_EXTENSION
#endif

#define plain_foreign_path(root, rel, startup_cost, total_cost)                                    \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, startup_cost, total_cost, NIL,           \
							(rel)->lateral_relids, NULL, NIL)

#if PG_VERSION_NUM >= 160000
#define owns_database(database) object_ownercheck(DatabaseRelationId, database, GetUserId())
#else
#define owns_database(database) pg_database_ownercheck(database, GetUserId())
#endif

#endif
