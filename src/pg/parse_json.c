/* Reading JSON where bad input must not abort the transaction. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "pg/parse_json.h"

JsonbValue
jsonb_root(Jsonb *jsonb)
{
	JsonbValue root;

	if (!JsonbExtractScalar(&jsonb->root, &root))
		root = (JsonbValue){.type = jbvBinary,
							.val.binary = {(int) (VARSIZE(jsonb) - VARHDRSZ), &jsonb->root}};
	return root;
}

/* jsonb_in() holds no lock or pin, so its errors can be caught without a subtransaction. */
int
parse_json_or_sqlstate(Bytes text, JsonbValue *result)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;
	char *string = pnstrdup(text.data, text.len);
	volatile int sqlstate = ERRCODE_SUCCESSFUL_COMPLETION;

	PG_TRY();
	{
		*result =
			jsonb_root(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(string))));
	}
	PG_CATCH();
	{
		sqlstate = geterrcode();

		int category = ERRCODE_TO_CATEGORY(sqlstate);

		if (category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
			category != ERRCODE_FEATURE_NOT_SUPPORTED)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
		result->type = jbvNull;
	}
	PG_END_TRY();
	return sqlstate;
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
	char *end;

	if (member == NULL || member->type != jbvNumeric)
		return -1;

	long count = strtol(numeric_normalize(member->val.numeric), &end, 10);

	return *end == '\0' && count >= 0 && count <= PG_INT32_MAX ? (int32) count : -1;
}
