/* Reading JSON where bad input must not abort the transaction. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "pg/parse_json.h"
#include "serialize/scalars.h"

JsonbValue
jsonb_root(Jsonb *jsonb)
{
	JsonbValue root;

	if (!JsonbExtractScalar(&jsonb->root, &root))
		root = (JsonbValue){.type = jbvBinary,
							.val.binary = {(int) (VARSIZE(jsonb) - VARHDRSZ), &jsonb->root}};
	return root;
}

/* jsonb_in() holds no lock or pin, so its complaints can be caught without a subtransaction. */
bool
try_parse_json(Bytes text, JsonbValue *result, Failure *failure)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;
	char *string = pnstrdup(text.data, text.len);
	volatile bool parsed = true;

	PG_TRY();
	{
		*result =
			jsonb_root(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(string))));
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);

		ErrorData *error = CopyErrorData();
		int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

		if (category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
			category != ERRCODE_FEATURE_NOT_SUPPORTED)
			PG_RE_THROW();
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
		parsed = fail(failure, error->sqlerrcode, "\"%s\" is not valid JSON", shown_text(text));
	}
	PG_END_TRY();
	return parsed;
}

bool
json_is_object(const JsonbValue *value)
{
	return value != NULL && value->type == jbvBinary &&
		   JsonContainerIsObject(value->val.binary.data);
}

bool
json_is_array(const JsonbValue *value)
{
	return value != NULL && value->type == jbvBinary &&
		   JsonContainerIsArray(value->val.binary.data);
}

JsonbValue *
json_member(const JsonbValue *object, const char *name)
{
	if (!json_is_object(object))
		return NULL;
	return getKeyJsonValueFromContainer(object->val.binary.data, name, (int) strlen(name), NULL);
}

char *
json_string_member(const JsonbValue *object, const char *name)
{
	JsonbValue *member = json_member(object, name);

	if (member == NULL || member->type != jbvString)
		return NULL;
	return pnstrdup(member->val.string.val, member->val.string.len);
}

int32
json_count_member(const JsonbValue *object, const char *name)
{
	JsonbValue *member = json_member(object, name);
	Failure ignored;
	int64 count;

	if (member == NULL || member->type != jbvNumeric ||
		!as_integer(sql_type(NUMERICOID), PointerGetDatum(member->val.numeric), 32, &count,
					&ignored))
		return -1;
	return (int32) Max(count, -1);
}
