/* Everything that differs between PostgreSQL 15, 16, 17 and 18. */
#ifndef PG_COMPAT_H
#define PG_COMPAT_H

#include "utils/wait_event.h"
#if PG_VERSION_NUM >= 160000
#include "catalog/pg_database.h"
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 180000
#define KPRODUCER_MODULE_MAGIC                                                                     \
	PG_MODULE_MAGIC_EXT(.name = "kproducer", .version = KPRODUCER_VERSION)
#else
#define KPRODUCER_MODULE_MAGIC PG_MODULE_MAGIC
#endif

/* PostgreSQL 18 replaced pg_attribute_noreturn() with this, which goes before a declaration. */
#if PG_VERSION_NUM < 180000
#define pg_noreturn _Noreturn
#endif

/* Looking a name up takes a lock, so each place that waits remembers the answer. */
#if PG_VERSION_NUM >= 170000
#define extension_wait_event(name)                                                                 \
	({                                                                                             \
		static uint32 wait_event_;                                                                 \
		wait_event_ != 0 ? wait_event_ : (wait_event_ = WaitEventExtensionNew(name));              \
	})
#else
#define extension_wait_event(name) ((void) (name), PG_WAIT_EXTENSION)
#endif

/* A set that outlives transactions. */
#if PG_VERSION_NUM >= 170000
#define lasting_wait_event_set(size) CreateWaitEventSet(NULL, size)
#else
#define lasting_wait_event_set(size) CreateWaitEventSet(TopMemoryContext, size)
#endif

#if PG_VERSION_NUM >= 180000
#define plain_foreign_path(root, rel, rows, cost, outer)                                           \
	create_foreignscan_path(root, rel, NULL, rows, 0, 0, cost, NIL, outer, NULL, NIL, NIL)
#elif PG_VERSION_NUM >= 170000
#define plain_foreign_path(root, rel, rows, cost, outer)                                           \
	create_foreignscan_path(root, rel, NULL, rows, 0, cost, NIL, outer, NULL, NIL, NIL)
#else
#define plain_foreign_path(root, rel, rows, cost, outer)                                           \
	create_foreignscan_path(root, rel, NULL, rows, 0, cost, NIL, outer, NULL, NIL)
#endif

#if PG_VERSION_NUM >= 170000
#define holds_lock(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define holds_lock(tag, mode) LockHeldByMe(tag, mode)
#endif

#if PG_VERSION_NUM >= 170000
#define is_set_expression(command) ((command)->subtype == AT_SetExpression)
#else
#define is_set_expression(command) false
#endif

/* From 18, a column may be NOT NULL by a constraint that is NOT VALID, and still hold nulls. */
#if PG_VERSION_NUM >= 180000
#define column_has_no_nulls(desc, index)                                                           \
	(TupleDescCompactAttr(desc, index)->attnullability == ATTNULLABLE_VALID)
#else
#define column_has_no_nulls(desc, index) (TupleDescAttr(desc, index)->attnotnull)
#endif

#if PG_VERSION_NUM >= 160000
#define HAVE_BULK_EXTENSION
#define can_set_role(member, role) member_can_set_role(member, role)
#define owns_database(database) object_ownercheck(DatabaseRelationId, database, GetUserId())
#else
#define can_set_role(member, role) is_member_of_role(member, role)
#define owns_database(database) pg_database_ownercheck(database, GetUserId())
#endif

#endif
