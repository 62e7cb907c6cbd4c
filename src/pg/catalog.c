/* Finding the extension's objects in the current database. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "pg/catalog.h"

bool
extension_is_installed(void)
{
	Oid extension = get_extension_oid(EXTENSION_NAME, true);
	Oid schema = get_namespace_oid(EXTENSION_NAME, true);

	return OidIsValid(extension) && OidIsValid(schema) &&
		   getExtensionOfObject(NamespaceRelationId, schema) == extension;
}

char *
extension_mismatched_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	char *version = NULL;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(EXTENSION_NAME));

	SysScanDesc scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	HeapTuple tuple = systable_getnext(scan);

	if (HeapTupleIsValid(tuple))
		version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version && strcmp(version, KPRODUCER_VERSION) != 0 ? version : NULL;
}

void
extension_check_version(void)
{
	char *installed = extension_mismatched_version();

	if (installed)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("kproducer library version \"%s\" does not match extension version \"%s\"",
					   KPRODUCER_VERSION, installed),
				errhint("Restart the server if a newer library has been installed, then run "
						"ALTER EXTENSION kproducer UPDATE."));
}

Oid
extension_relation_if_any(const char *name)
{
	return get_relname_relid(name, get_namespace_oid(EXTENSION_NAME, true));
}

Oid
extension_relation(const char *name)
{
	Oid relation = extension_relation_if_any(name);

	if (!OidIsValid(relation))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"kproducer.%s\" does not exist", name),
				errhint("The extension has been dropped, or its schema renamed."));
	return relation;
}

void
extension_lock(Oid extension)
{
	LockDatabaseObject(ExtensionRelationId, extension, 0, AccessShareLock);
}

Oid
extension_owner(void)
{
	Oid owner =
		GetSysCacheOid1(NAMESPACENAME, Anum_pg_namespace_nspowner, CStringGetDatum(EXTENSION_NAME));

	if (!OidIsValid(owner))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("schema \"kproducer\" does not exist"));
	return owner;
}

Form_pg_class
class_row(Oid relation)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relation));

	return tuple != NULL ? (Form_pg_class) GETSTRUCT(tuple) : NULL;
}

static List *
scan_catalog(Oid catalog, Oid index, ScanKey keys, int count)
{
	Relation relation = table_open(catalog, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, index, OidIsValid(index), NULL, count, keys);
	List *rows = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return rows;
}

List *
catalog_rows(Oid catalog, Oid index, AttrNumber column, Oid value)
{
	ScanKeyData key;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	return scan_catalog(catalog, index, &key, 1);
}

List *
dependents_of(Oid catalog, Oid object)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	return scan_catalog(DependRelationId, DependReferenceIndexId, keys, lengthof(keys));
}
