/*
 * Conditions on id, producer and state narrow a scan of kproducer.outbox, and the executor checks
 * them all again.  A join on id can be a look-up for each outer row.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "api/outbox_plan.h"
#include "serialize/outbox_row.h"
#include "pg/compat.h"
#include "settings/producers.h"

/* The minimum keeps a plan that was cached while the outbox was empty from scanning it. */
#define MIN_ASSUMED_ROWS 10000
#define ASSUMED_ROWS_PER_PAGE 50

/* A look-up unpacks a chunk and a page of offsets, and takes as long as scanning this many rows. */
#define ROWS_PER_LOOK_UP 100

typedef struct Narrowing
{
	PlannerInfo *root;
	RelOptInfo *rel;
	List *columns;
	List *values; /* an expression for each; for the id, it may be an array */
} Narrowing;

/* Counting from 0; -1 if the expression is not a column of this scan. */
static int
column_of(const RelOptInfo *rel, const Node *node)
{
	const Var *var = (const Var *) node;

	return IsA(node, Var) && var->varno == (int) rel->relid ? var->varattno - 1 : -1;
}

static void
narrow_by(Narrowing *narrowing, Node *left, Node *right)
{
	int column = column_of(narrowing->rel, left);

	if ((column == OUTBOX_ID || column == OUTBOX_PRODUCER || column == OUTBOX_STATE) &&
		!list_member_int(narrowing->columns, column) &&
		!bms_is_member((int) narrowing->rel->relid, pull_varnos(narrowing->root, right)) &&
		!contain_volatile_functions(right) && !contain_subplans(right))
	{
		narrowing->columns = lappend_int(narrowing->columns, column);
		narrowing->values = lappend(narrowing->values, right);
	}
}

static bool
is_exact_equality(Oid opno, Oid collation)
{
	return get_opcode(opno) == F_UUID_EQ || (opno == TextEqualOperator && OidIsValid(collation) &&
											 get_collation_isdeterministic(collation));
}

static Narrowing
narrow(PlannerInfo *root, RelOptInfo *rel, List *restrictions)
{
	Narrowing narrowing = {root, rel};
	ListCell *cell;

	foreach (cell, restrictions)
	{
		Expr *clause = lfirst_node(RestrictInfo, cell)->clause;
		OpExpr *plain = (OpExpr *) clause;
		ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) clause;

		if (IsA(clause, OpExpr) && is_exact_equality(plain->opno, plain->inputcollid))
		{
			narrow_by(&narrowing, linitial(plain->args), lsecond(plain->args));
			narrow_by(&narrowing, lsecond(plain->args), linitial(plain->args));
		}
		else if (IsA(clause, ScalarArrayOpExpr) && any->useOr && get_opcode(any->opno) == F_UUID_EQ)
			narrow_by(&narrowing, linitial(any->args), lsecond(any->args));
	}
	return narrowing;
}

static bool
fixes_id(PlannerInfo *root, RelOptInfo *rel, List *restrictions)
{
	return list_member_int(narrow(root, rel, restrictions).columns, OUTBOX_ID);
}

static double
estimate_messages(void)
{
	double pages = 0;
	ListCell *cell;

	foreach (cell, all_producers())
	{
		Ring *ring = ring_open(((Producer *) lfirst(cell))->number);

		for (int segment = 0; segment < RING_SIZE; segment++)
			pages += RelationGetNumberOfBlocks(ring->chunks[segment]);
		ring_close(ring);
	}
	return Max(pages * ASSUMED_ROWS_PER_PAGE, MIN_ASSUMED_ROWS);
}

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	rel->rows = fixes_id(root, rel, rel->baserestrictinfo) ? 1 : estimate_messages();
	rel->tuples = rel->rows;
}

static bool
is_id(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class, EquivalenceMember *member,
	  void *argument)
{
	return column_of(rel, (Node *) member->em_expr) == OUTBOX_ID;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	List *joins =
		generate_implied_equalities_for_column(root, rel, is_id, NULL, rel->lateral_referencers);
	ListCell *cell;

	add_path(rel, (Path *) plain_foreign_path(root, rel, rel->rows, 1 + rel->rows * cpu_tuple_cost,
											  rel->lateral_relids));
	foreach (cell, list_concat(joins, rel->joininfo))
	{
		RestrictInfo *join = lfirst_node(RestrictInfo, cell);
		Relids outer =
			bms_del_member(bms_union(join->clause_relids, rel->lateral_relids), (int) rel->relid);

		if (!bms_is_empty(outer) && join_clause_is_movable_to(join, rel) &&
			fixes_id(root, rel, list_make1(join)))
			add_path(rel, (Path *) plain_foreign_path(root, rel, 1,
													  ROWS_PER_LOOK_UP * cpu_tuple_cost, outer));
	}
}

static bool
needs_payload(RelOptInfo *rel, List *clauses)
{
	static const int columns[] = {OUTBOX_KEY, OUTBOX_VALUE, OUTBOX_HEADERS, -1 /* whole row */};
	Bitmapset *used = NULL;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos((Node *) clauses, rel->relid, &used);
	for (size_t i = 0; i < lengthof(columns); i++)
		if (bms_is_member(columns[i] + 1 - FirstLowInvalidHeapAttributeNumber, used))
			return true;
	return false;
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path, List *targets,
		  List *restrictions, Plan *outer)
{
	Narrowing narrowing = narrow(root, rel, restrictions);
	List *clauses = extract_actual_clauses(restrictions, false);

	return make_foreignscan(targets, clauses, rel->relid, narrowing.values,
							list_make2(narrowing.columns, makeInteger(needs_payload(rel, clauses))),
							NIL, NIL, outer);
}

void
outbox_set_planner(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
}
