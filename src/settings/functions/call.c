/* Calls the functions that settings name, with their owners' rights. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/host.h"
#include "pg/owner.h"
#include "settings/functions/lookup.h"
#include "settings/functions/type_trust.h"

/* The state that calls with the same type of argument reuse.  It ends with the transaction. */
typedef struct CallSite
{
	MemoryContext context;
	Oid given_type;
	ExprState *cast; /* NULL if the argument needs none */
	ExprContext *cast_context;
	Oid collation;
	FmgrInfo info;
} CallSite;

/*
 * Advances at the end of each transaction, and when a function, schema, cast or role changes.  A
 * function that was looked up in an earlier generation is looked up again.
 */
static uint64 generation = 1;
static MemoryContext sites_context = NULL;

static void
catalog_changed(Datum argument, int cache, uint32 hash)
{
	generation++;
}

static void
transaction_ended(void *argument)
{
	generation++;
	sites_context = NULL;
}

static void
watch_catalogs(void)
{
	static const int caches[] = {PROCOID, NAMESPACEOID, CASTSOURCETARGET, AUTHOID, AUTHMEMROLEMEM};
	static MemoryContextCallback at_end = {.func = transaction_ended};
	static bool registered = false;

	for (size_t i = 0; i < lengthof(caches) && !registered; i++)
		CacheRegisterSyscacheCallback(caches[i], catalog_changed, (Datum) 0);
	registered = true;
	if (sites_context == NULL)
	{
		sites_context = AllocSetContextCreate(TopTransactionContext, "kproducer functions",
											  ALLOCSET_SMALL_SIZES);
		MemoryContextRegisterResetCallback(sites_context, &at_end);
	}
}

static void
refresh(SettingFunction *function)
{
	if (likely(function->generation == generation))
		return;
	watch_catalogs();

	/* The look-up may itself receive an invalidation, which must cause another. */
	uint64 before = generation;

	function->site = NULL;
	look_up_function(function);
	function->generation = before;
}

const char *
setting_function_name(const SettingFunction *function)
{
	return function->signature;
}

Oid
setting_function_argument_type(SettingFunction *function)
{
	refresh(function);
	return function->argument_type;
}

Oid
setting_function_result_type(SettingFunction *function)
{
	refresh(function);
	return function->result_type;
}

static bool
is_json(Oid type)
{
	return type == JSONOID || type == JSONBOID;
}

/*
 * Only implicit casts are applied, since they lose nothing.  Text is the exception: it is read as
 * the declared type, as an untyped literal would be.
 */
static Node *
cast_argument(const SettingFunction *function, Node *argument)
{
	Oid given = exprType(argument);
	Oid declared = function->argument_type;
	bool lenient = given == TEXTOID || (is_json(given) && is_json(declared));
	Node *cast = coerce_to_target_type(NULL, argument, given, declared, -1,
									   lenient ? COERCION_EXPLICIT : COERCION_IMPLICIT,
									   COERCE_IMPLICIT_CAST, -1);

	if (cast == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("function %s of setting \"%s\" cannot take type %s", function->signature,
					   setting_name(function->setting), format_type_be(given)),
				errhint("Cast the argument of kafka_send to %s.", format_type_be(declared)));
	assign_expr_collations(NULL, cast);
	return cast;
}

static void
prepare_site(CallSite *site, const SettingFunction *function)
{
	CaseTestExpr *given = makeNode(CaseTestExpr);

	given->typeId = site->given_type;
	given->typeMod = -1;
	given->collation = get_typcollation(site->given_type);

	Node *argument = cast_argument(function, (Node *) given);

	if (argument != (Node *) given)
	{
		site->cast = ExecInitExpr((Expr *) argument, NULL);
		site->cast_context = CreateStandaloneExprContext();
	}
	site->collation = exprCollation(argument);
	fmgr_info(function->oid, &site->info);
	fmgr_info_set_expr((Node *) makeFuncExpr(function->oid, function->result_type,
											 list_make1(argument), InvalidOid, site->collation,
											 COERCE_EXPLICIT_CALL),
					   &site->info);
}

/*
 * Detaches the site from the function for the length of a call.  If the function sends a message
 * and so is called recursively, the inner call then makes a site of its own.
 */
static CallSite *
take_site(SettingFunction *function, Oid type)
{
	CallSite *site = function->site;

	function->site = NULL;
	if (site != NULL && site->given_type == type)
		return site;
	if (site != NULL)
		MemoryContextDelete(site->context);

	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer function", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	site = palloc0(sizeof(CallSite));
	site->context = context;
	site->given_type = type;
	prepare_site(site, function);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, sites_context);
	return site;
}

static NullableDatum
call_as_owner(CallSite *site, Oid owner, NullableDatum argument)
{
	LOCAL_FCINFO(call, 1);
	Caller caller = become_role(owner);

	InitFunctionCallInfoData(*call, &site->info, 1, site->collation, NULL, NULL);
	call->args[0] = argument;

	Datum result = FunctionCallInvoke(call);

	resume_caller(caller);
	return (NullableDatum){result, call->isnull};
}

static NullableDatum
call_at_site(CallSite *site, const SettingFunction *function, NullableDatum argument)
{
	Oid owner = function->owner;

	if (site->cast != NULL)
	{
		site->cast_context->caseValue_datum = argument.value;
		site->cast_context->caseValue_isNull = argument.isnull;
		argument.value = ExecEvalExpr(site->cast, site->cast_context, &argument.isnull);
	}
	if (argument.isnull && site->info.fn_strict)
		return argument;
	if (IsPolymorphicType(function->argument_type) || function->argument_type == RECORDOID)
		check_type_is_trusted(function, site->given_type, argument);
	return call_as_owner(site, owner, argument);
}

NullableDatum
setting_function_call(SettingFunction *function, NullableDatum argument, Oid type)
{
	check_stack_depth();
	refresh(function);

	uint64 before = function->generation;
	CallSite *site = take_site(function, type);
	NullableDatum result;

	host_assert(OidIsValid(function->oid) && OidIsValid(function->owner));
	host_assert(site->given_type == type && function->site == NULL);

	PG_TRY();
	{
		result = call_at_site(site, function, argument);
	}
	PG_CATCH();
	{
		/* Deleting it now would free memory that the executor still uses while it aborts. */
		MemoryContextSetParent(site->context, CurTransactionContext);
		PG_RE_THROW();
	}
	PG_END_TRY();

	if (function->site == NULL && function->generation == before)
		function->site = site;
	else
		MemoryContextDelete(site->context);
	return result;
}
