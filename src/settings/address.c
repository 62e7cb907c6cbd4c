#include "postgres.h"

#include "lib/stringinfo.h"

#include "base/address.h"
#include "settings/address.h"
#include "settings/value.h"

char *
parse_servers(SettingId id, const char *text)
{
	StringInfoData servers;
	ServerAddress server;

	initStringInfo(&servers);
	for (const char *rest = text; address_next(&rest, KAFKA_DEFAULT_PORT, &server);)
	{
		if (server.problem != NULL)
			invalid_value(id, text, server.problem, NULL);
		appendStringInfo(
			&servers, memchr(server.host.data, ':', server.host.len) ? "%s[%.*s]:%d" : "%s%.*s:%d",
			servers.len > 0 ? "," : "", server.host.len, server.host.data, server.port);
	}
	if (servers.len == 0)
		invalid_value(id, text, "It names no broker.", NULL);
	return servers.data;
}

char *
resolve_bootstrap_servers(const Settings *settings, char **error)
{
	char *servers = setting_resolve(settings, SETTING_BOOTSTRAP_SERVERS, error);
	const char *rest = servers;
	const char *problem = "It names no broker.";
	ServerAddress server;

	if (servers == NULL)
		return NULL;
	while (address_next(&rest, KAFKA_DEFAULT_PORT, &server) && (problem = server.problem) == NULL)
		continue;
	if (problem == NULL)
		return servers;

	/* The text is not quoted, since a mistaken reference may have led to a secret. */
	*error = psprintf("bootstrap.servers refers to an invalid value. %s", problem);
	return NULL;
}

bool
is_file_url(const char *url)
{
	return url != NULL && pg_strncasecmp(url, "file:", 5) == 0;
}

static void
check_http_url(SettingId id, const char *text, const char *url)
{
	if (pg_strncasecmp(url, "http://", 7) != 0 && pg_strncasecmp(url, "https://", 8) != 0)
		invalid_value(id, text, "A URL must begin with https:// or http://.", NULL);

	const char *host = strstr(url, "://") + 3;

	if (strchr(host, '@') != NULL)
		invalid_value(id, text, "A URL is not kept secret, so it cannot hold a user or password.",
					  setting_has(id, FLAG_REGISTRY)
						  ? "Move user:password to basic.auth.user.info."
						  : "Give the credentials in settings of their own.");
	if (address_host_length(host) == 0)
		invalid_value(id, text, "A URL has no host.", NULL);
}

char *
parse_urls(SettingId id, const char *text)
{
	if (id == SETTING_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL && is_file_url(text))
		return psprintf("file:%s", text + 5);

	bool is_list = setting_definitions[id].kind == TAKES_URLS;
	StringInfoData urls;
	char *rest = pstrdup(text);
	const char *url;

	initStringInfo(&urls);
	while ((url = strtok_r(rest, is_list ? ADDRESS_SEPARATORS : " \t\r\n", &rest)) != NULL)
	{
		check_http_url(id, text, url);
		if (urls.len > 0 && !is_list)
			invalid_value(id, text, "It has more than one URL.", NULL);
		appendStringInfo(&urls, "%s%s", urls.len > 0 ? "," : "", url);
	}
	if (urls.len == 0)
		invalid_value(id, text, NULL, NULL);
	return urls.data;
}
