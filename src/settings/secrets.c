#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/host.h"
#include "pg/catalog.h"
#include "settings/definition.h"
#include "settings/secrets.h"

#define SERVER_NAME EXTENSION_NAME

/* Such as "0.sasl.password".  pg_upgrade writes it as an identifier, so it must not be too long. */
static char *
option_name(int producer, SettingId id)
{
	host_assert(setting_has(id, FLAG_SECRET));
	host_assert(strlen("0.") + strlen(setting_name(id)) < NAMEDATALEN);
	return psprintf("%d.%s", producer, setting_name(id));
}

/*
 * Not through the catalog cache, which may be older or newer than the other settings that are being
 * read.  An old secret must never be paired with a new address.
 */
static char *
read_option(const char *name, Snapshot snapshot)
{
	Relation catalog = table_open(UserMappingRelationId, AccessShareLock);
	ScanKeyData keys[2];
	bool isnull = true;
	Datum options = 0;
	char *text = NULL;
	ListCell *cell;

	ScanKeyInit(&keys[0], Anum_pg_user_mapping_umuser, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(InvalidOid));
	ScanKeyInit(&keys[1], Anum_pg_user_mapping_umserver, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_foreign_server_oid(SERVER_NAME, false)));

	SysScanDesc scan =
		systable_beginscan(catalog, UserMappingUserServerIndexId, true, snapshot, 2, keys);
	HeapTuple row = systable_getnext(scan);

	if (HeapTupleIsValid(row))
		options =
			heap_getattr(row, Anum_pg_user_mapping_umoptions, RelationGetDescr(catalog), &isnull);
	foreach (cell, isnull ? NIL : untransformRelOptions(options))
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			text = defGetString(lfirst(cell));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return text;
}

char *
secret_read(int producer, SettingId id)
{
	return read_option(option_name(producer, id), GetActiveSnapshot());
}

static Oid
find_mapping(Oid server)
{
	return GetSysCacheOid2(USERMAPPINGUSERSERVER, Anum_pg_user_mapping_oid,
						   ObjectIdGetDatum(InvalidOid), ObjectIdGetDatum(server));
}

void
secrets_tie_to_server(void)
{
	CommandCounterIncrement();

	ObjectAddress server = {ForeignServerRelationId, get_foreign_server_oid(SERVER_NAME, true)};
	ObjectAddress mapping = {UserMappingRelationId, find_mapping(server.objectId)};

	if (!OidIsValid(mapping.objectId))
		return;
	deleteDependencyRecordsForClass(mapping.classId, mapping.objectId, server.classId,
									DEPENDENCY_NORMAL);
	recordDependencyOn(&mapping, &server, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* It calls the commands' functions directly, so that no hook or event trigger sees the secret. */
void
secret_write(int producer, SettingId id, const char *text)
{
	char *name = option_name(producer, id);
	bool exists = read_option(name, NULL) != NULL;

	if (!exists && text == NULL)
		return;

	ForeignServer *server = GetForeignServerByName(SERVER_NAME, false);
	RoleSpec public = {T_RoleSpec, ROLESPEC_PUBLIC};
	DefElem *option = text == NULL
						  ? makeDefElemExtended(NULL, name, NULL, DEFELEM_DROP, -1)
						  : makeDefElemExtended(NULL, name, (Node *) makeString(pstrdup(text)),
												exists ? DEFELEM_SET : DEFELEM_ADD, -1);
	Oid caller;
	int security_context;

	GetUserIdAndSecContext(&caller, &security_context);
	SetUserIdAndSecContext(server->owner, security_context | SECURITY_LOCAL_USERID_CHANGE);
	if (!OidIsValid(find_mapping(server->serverid)))
	{
		CreateUserMapping(&(CreateUserMappingStmt){T_CreateUserMappingStmt, &public, SERVER_NAME});
		secrets_tie_to_server();
	}
	AlterUserMapping(
		&(AlterUserMappingStmt){T_AlterUserMappingStmt, &public, SERVER_NAME, list_make1(option)});
	SetUserIdAndSecContext(caller, security_context);
	CommandCounterIncrement();
}
