/* Which topics may be sent to: those with a valid name that kproducer.limit_topics() allows. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "settings/tables.h"
#include "base/topic_name.h"

void
check_topic_name(Bytes topic)
{
	const char *problem = topic_name_problem(topic);

	if (problem == NULL)
		return;

	int shown = topic.len > 0 ? pg_mbcliplen(topic.data, topic.len, MESSAGE_MAX_TOPIC_LEN + 1) : 0;

	ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
			errmsg("invalid topic name \"%.*s\"", shown, shown > 0 ? topic.data : ""),
			errdetail_internal("%s", problem),
			errhint("Use 1 to %d ASCII letters, digits, periods, underscores and hyphens.",
					MESSAGE_MAX_TOPIC_LEN));
}

static bool
pattern_matches(const char *pattern, Bytes topic)
{
	int32 length = (int32) strlen(pattern);

	if (length > 0 && pattern[length - 1] == '*')
		return topic.len >= length - 1 && memcmp(pattern, topic.data, length - 1) == 0;
	return bytes_equal((Bytes){pattern, length}, topic);
}

/* A role is bound by the limits of the roles whose privileges it has, and gets all their topics. */
static bool
role_may_send(Oid role, List *limits, Bytes topic)
{
	bool limited = false;
	ListCell *cell;
	ListCell *pattern;

	if (superuser_arg(role))
		return true;
	foreach (cell, limits)
	{
		const TopicLimit *limit = lfirst(cell);
		Oid limited_role =
			limit->role_name != NULL ? get_role_oid(limit->role_name, true) : limit->role;

		if (!has_privs_of_role(role, limited_role))
			continue;
		limited = true;
		foreach (pattern, limit->patterns)
			if (pattern_matches(lfirst(pattern), topic))
				return true;
	}
	return !limited;
}

static void
check_role(Oid role, List *limits, Bytes topic)
{
	if (!role_may_send(role, limits, topic))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for topic \"%.*s\"", topic.len, topic.data),
			errdetail("Role \"%s\" is limited to other topics.", GetUserNameFromId(role, false)),
			errhint("See kproducer.topic_limits, and kproducer.limit_topics() to change it."));
}

void
check_topic_permission(Bytes topic)
{
	List *limits = cached_topic_limits();

	if (limits == NIL)
		return;

	Oid current = GetUserId();
	Oid session = GetSessionUserId();

	check_role(current, limits, topic);

	/*
	 * The session's own limit still applies while it acts as a role that it is a member of, because
	 * it could get there by SET ROLE or by writing a SECURITY DEFINER function.  It does not apply
	 * in a function of any other role, whose owner has chosen to offer the topic.
	 */
	if (session != current && is_member_of_role_nosuper(session, current))
		check_role(session, limits, topic);
}

PG_FUNCTION_INFO_V1(kproducer_check_topic_pattern);
Datum
kproducer_check_topic_pattern(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		check_topic_name(NULL_BYTES);

	char *pattern = text_to_cstring(PG_GETARG_TEXT_PP(0));
	size_t length = strlen(pattern);
	bool is_prefix = length > 0 && pattern[length - 1] == '*';
	const char *problem = topic_name_problem(
		bytes_of_string(is_prefix ? psprintf("%.*sx", (int) length - 1, pattern) : pattern));

	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid topic pattern \"%s\"", pattern), errdetail_internal("%s", problem),
				errhint("Give a topic's name, or the start of names followed by *."));
	PG_RETURN_VOID();
}
