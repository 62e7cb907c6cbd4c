/* The condition that says which rows of a captured table are published. */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "capture/condition.h"
#include "format/message.h"
#include "pg/owner.h"

struct RowFilter
{
	Oid owner;
	Expr *expression;
	ExprState *harmless; /* compiled once, if it can neither fail nor run a user's code */
	TupleTableSlot *slot;
	const char *defect;
};

static Node *
parse_one_expression(const char *text)
{
	/* PL/pgSQL's grammar for an expression: a SELECT without that word. */
	RawStmt *statement = linitial_node(RawStmt, raw_parser(text, RAW_PARSE_PLPGSQL_EXPR));
	SelectStmt *select = castNode(SelectStmt, statement->stmt);
	SelectStmt *bare = makeNode(SelectStmt);

	bare->targetList = select->targetList;
	if (list_length(select->targetList) != 1 || !equal(select, bare) ||
		linitial_node(ResTarget, select->targetList)->name != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("a condition must be one boolean expression"));
	return linitial_node(ResTarget, select->targetList)->val;
}

/* The rules are those of an index predicate, which must also depend on the row alone. */
static Node *
analyze(const char *text, Relation relation, Alias *alias)
{
	ParseState *state = make_parsestate(NULL);

	state->p_sourcetext = text;
	addNSItemToQuery(
		state, addRangeTableEntryForRelation(state, relation, AccessShareLock, alias, false, true),
		false, true, true);

	Node *expression = transformWhereClause(state, parse_one_expression(text),
											EXPR_KIND_INDEX_PREDICATE, "condition");

	assign_expr_collations(state, expression);
	free_parsestate(state);
	return expression;
}

static char *
deparse(Node *expression, Relation relation)
{
	Caller caller = become_role_in_fixed_style(GetUserId());
	char *text = deparse_expression(
		expression,
		deparse_context_for(RelationGetRelationName(relation), RelationGetRelid(relation)), false,
		false);

	resume_caller(caller);
	return text;
}

static void
show_condition(void *text)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
	errcontext("condition of a capture, which follows the rules of an index predicate");
}

static List *
columns_used(Node *expression, Relation relation)
{
	Bitmapset *used = NULL;
	List *names = NIL;

	pull_varattnos(expression, 1, &used);
	for (int bit = bms_next_member(used, -1); bit >= 0; bit = bms_next_member(used, bit))
	{
		int number = bit + FirstLowInvalidHeapAttributeNumber;

		if (number <= 0 || !is_stored_column(TupleDescAttr(RelationGetDescr(relation), number - 1)))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a condition cannot use the whole row, a system column or a virtual "
						   "column"));
		names = lappend(
			names,
			pstrdup(NameStr(TupleDescAttr(RelationGetDescr(relation), number - 1)->attname)));
	}
	return names;
}

void
condition_define(Definition *definition, Relation relation, const char *text)
{
	ErrorContextCallback context = {error_context_stack, show_condition, pstrdup(text)};

	error_context_stack = &context;

	Node *expression = analyze(text, relation, NULL);
	List *columns = columns_used(expression, relation);
	Caller caller = become_role_in_fixed_style(relation->rd_rel->relowner);

	/* As the owner: planning runs functions of constants, and ExecInitExpr() checks privileges. */
	Expr *planned = expression_planner(copyObjectImpl(expression));

	if (contain_mutable_functions((Node *) planned))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("functions in a condition must be marked IMMUTABLE"),
				errdetail("Otherwise a row could enter or leave the condition with no change to "
						  "send."));
	ExecInitExpr(planned, NULL);
	resume_caller(caller);
	error_context_stack = context.previous;
	for (int i = 0; i < list_length(columns); i++)
		definition_need_column(definition, list_nth(columns, i));
	definition->condition = deparse(expression, relation);
}

typedef struct Renaming
{
	Definition *definition;
	Relation relation;
	Alias *former_names;
} Renaming;

static void
restate_with_new_names(void *argument)
{
	Renaming *renaming = argument;
	Definition *definition = renaming->definition;

	definition->condition =
		deparse(analyze(definition->condition, renaming->relation, renaming->former_names),
				renaming->relation);
}

void
condition_rename_column(Definition *definition, Relation relation, const char *from, const char *to)
{
	TupleDesc desc = RelationGetDescr(relation);
	List *names = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(desc, i)->attname);

		if (!TupleDescAttr(desc, i)->attisdropped)
			names = lappend(names, makeString(pstrdup(strcmp(name, to) == 0 ? from : name)));
	}

	/* If the condition was invalid before the rename, this fails and leaves it as it is. */
	try_as_role(relation->rd_rel->relowner, restate_with_new_names,
				&(Renaming){definition, relation, makeAlias("captured", names)});
}

/* Only a superuser can mark a function leakproof, which means that no argument makes it fail. */
static bool
function_may_do_harm(Oid function, void *unused)
{
	switch (function)
	{
		case F_ENUM_EQ:
		case F_ENUM_NE:
		case F_NUMERIC_EQ:
		case F_NUMERIC_NE:
		case F_NUMERIC_LT:
		case F_NUMERIC_LE:
		case F_NUMERIC_GT:
		case F_NUMERIC_GE:
			return false;
		default:
			return !get_func_leakproof(function);
	}
}

static bool
may_do_harm(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_List:
		case T_Var:
		case T_Const:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_RelabelType:
		case T_CoalesceExpr:
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_ScalarArrayOpExpr:
			return check_functions_in_node(node, function_may_do_harm, NULL) ||
				   expression_tree_walker(node, may_do_harm, NULL);
		default:
			return true;
	}
}

typedef struct Compilation
{
	const char *text;
	Relation relation;
	RowFilter *condition;
} Compilation;

static void
compile(void *argument)
{
	Compilation *compilation = argument;
	RowFilter *condition = compilation->condition;

	condition->expression =
		expression_planner((Expr *) analyze(compilation->text, compilation->relation, NULL));
	if (!may_do_harm((Node *) condition->expression, NULL))
		condition->harmless = ExecInitExpr(condition->expression, NULL);
}

RowFilter *
condition_compile(const Definition *definition, Relation relation)
{
	RowFilter *condition = palloc0(sizeof(RowFilter));

	condition->owner = table_owner(definition->table);
	condition->slot =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(relation)), &TTSOpsVirtual);

	char *error = try_as_role(condition->owner, compile,
							  &(Compilation){definition->condition, relation, condition});

	if (error != NULL)
		condition->defect = psprintf("the condition of the capture is invalid: %s", error);
	return condition;
}

const char *
condition_defect(const RowFilter *condition)
{
	return condition->defect;
}

static bool
evaluate(ExprState *state, TupleTableSlot *slot, ExprContext *context, const Datum *values,
		 const bool *nulls)
{
	int width = slot->tts_tupleDescriptor->natts;
	bool isnull;

	ExecClearTuple(slot);
	memcpy(slot->tts_values, values, width * sizeof(Datum));
	memcpy(slot->tts_isnull, nulls, width * sizeof(bool));
	context->ecxt_scantuple = ExecStoreVirtualTuple(slot);

	Datum result = ExecEvalExpr(state, context, &isnull);

	return !isnull && DatumGetBool(result);
}

typedef struct Evaluation
{
	const RowFilter *condition;
	const Datum *values;
	const bool *nulls;
	bool result;
} Evaluation;

/*
 * Builds new executor state for each row.  An error would leave shared state unusable, and a
 * function that writes to the table would enter it again.
 */
static void
evaluate_afresh(void *argument)
{
	Evaluation *evaluation = argument;
	const RowFilter *condition = evaluation->condition;
	ExprContext *context = CreateStandaloneExprContext();

	evaluation->result =
		evaluate(ExecInitExpr(condition->expression, NULL),
				 MakeSingleTupleTableSlot(condition->slot->tts_tupleDescriptor, &TTSOpsVirtual),
				 context, evaluation->values, evaluation->nulls);
	FreeExprContext(context, true);
}

bool
condition_holds(const RowFilter *condition, const Datum *values, const bool *nulls,
				const char **defect)
{
	*defect = condition->defect;
	if (*defect != NULL)
		return true;
	if (condition->harmless != NULL)
	{
		ExprContext context = {.type = T_ExprContext,
							   .ecxt_per_query_memory = condition->slot->tts_mcxt,
							   .ecxt_per_tuple_memory = CurrentMemoryContext};

		return evaluate(condition->harmless, condition->slot, &context, values, nulls);
	}

	Evaluation evaluation = {condition, values, nulls};
	char *error = try_as_role(condition->owner, evaluate_afresh, &evaluation);

	if (error != NULL)
		*defect =
			psprintf("the condition of the capture failed on this row" QUOTES_PAYLOAD "%s", error);
	return error != NULL || evaluation.result;
}
