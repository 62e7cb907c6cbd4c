/* What only the text of a DDL command can tell about its effect on captures. */
#ifndef CAPTURE_STATE_DDL_H
#define CAPTURE_STATE_DDL_H

#include "nodes/parsenodes.h"

/* The relations with a column that holds values of this type, however deeply. */
extern List *tables_using_type(Oid changed);

/* The tables whose columns change with those of this table or composite type. */
extern List *tables_sharing_columns(Oid relation);

extern void after_alter_table(const AlterTableStmt *statement);
extern void after_column_rename(const RenameStmt *statement);
extern void after_partition_added(Oid parent, Oid partition);
extern void after_function_replaced(Oid function);

/* Called for each table or partition that the command is about to rewrite. */
extern void before_rewrite(Oid table, const AlterTableStmt *statement);

/* For a command that may have dropped or renamed something that a condition names. */
extern void review_user_conditions(void);

#endif
