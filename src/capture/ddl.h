/* What DDL does to captures.  Each of these is called once the command has done its work. */
#ifndef CAPTURE_DDL_H
#define CAPTURE_DDL_H

#include "nodes/parsenodes.h"

#include "capture/definition.h"

extern void after_alter_table(const AlterTableStmt *statement);
extern void after_column_rename(const RenameStmt *statement);
extern void after_partition_created(Oid partition);
extern void after_enum_label_rename(const AlterEnumStmt *statement);

/* Called before the rewrite, though. */
extern void on_column_rewrite(Oid table, const Node *statement);

extern void warn_of_vanished_rows(const Definition *definition, const char *cause);

/* Warns of each condition that names something which has gone. */
extern void check_all_conditions(void);

#endif
