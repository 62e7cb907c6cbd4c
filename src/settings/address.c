#include "postgres.h"

#include <arpa/inet.h>

#include "lib/stringinfo.h"

#include "settings/address.h"
#include "settings/value.h"

#define DIGITS "0123456789"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS ".-_"
#define MAX_HOST_LENGTH 253
#define DEFAULT_PORT 9092
#define LIST_SEPARATORS ", \t\r\n"

/* The length of the name, IPv4 address or bracketed IPv6 address at the start, or 0. */
static size_t
host_length(const char *server)
{
	if (server[0] != '[')
		return strspn(server, HOST_CHARACTERS);

	size_t length = strcspn(server, "]");
	struct in6_addr address;

	if (server[length] != ']' ||
		inet_pton(AF_INET6, pnstrdup(server + 1, length - 1), &address) != 1)
		return 0;
	return length + 1;
}

/* Returns what is wrong with it, or NULL. */
static const char *
append_server(StringInfo servers, const char *server)
{
	/* Java ignores a listener's name, which some consoles show: SASL_SSL://host:9092. */
	const char *listener_end = strstr(server, "://");
	const char *host = listener_end != NULL ? listener_end + 3 : server;
	size_t length = host_length(host);
	const char *rest = host + length;
	long port = DEFAULT_PORT;

	if (host[0] != '[' && strchr(host, ':') != strrchr(host, ':') && strchr(host, ';') == NULL)
		return "An address has several colons. An IPv6 address goes in brackets.";
	if (length == 0 || length > MAX_HOST_LENGTH || (*rest != ':' && *rest != '\0'))
		return "A host is neither a name nor an IP address.";
	if (strspn(host, DIGITS) == length)
		return "A port has no host.";
	if (*rest == ':')
		port = rest[1 + strspn(rest + 1, DIGITS)] == '\0' ? strtol(rest + 1, NULL, 10) : 0;
	if (port < 1 || port > PG_UINT16_MAX)
		return "A port is not a number from 1 to 65535 followed by a comma or the end.";
	appendStringInfo(servers, "%s%.*s:%ld", servers->len > 0 ? "," : "", (int) length, host, port);
	return NULL;
}

char *
parse_servers(SettingId id, const char *text)
{
	StringInfoData servers;
	char *rest = pstrdup(text);
	const char *server;

	initStringInfo(&servers);
	while ((server = strtok_r(rest, LIST_SEPARATORS, &rest)) != NULL)
	{
		const char *problem = append_server(&servers, server);

		if (problem != NULL)
			invalid_value(id, text, problem, NULL);
	}
	if (servers.len == 0)
		invalid_value(id, text, "It names no broker.", NULL);
	return servers.data;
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
	if (host_length(host) == 0)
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
	while ((url = strtok_r(rest, is_list ? LIST_SEPARATORS : " \t\r\n", &rest)) != NULL)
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
