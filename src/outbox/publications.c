/* Publications that include the extension's tables, which their subscribers may not have. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_publication.h"
#include "nodes/value.h"
#include "utils/lsyscache.h"

#include "outbox/publications.h"
#include "pg/catalog.h"

List *
publications_of_extension(void)
{
	List *names = NIL;
	ListCell *cell;

	if (!extension_is_installed())
		return NIL;
	foreach (cell, list_concat(GetAllTablesPublications(),
							   GetSchemaPublications(get_namespace_oid(EXTENSION_NAME, false))))
		names = lappend(names, makeString(get_publication_name(lfirst_oid(cell), false)));
	return names;
}
