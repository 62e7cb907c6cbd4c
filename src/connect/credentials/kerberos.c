/*
 * A Kerberos ticket for one broker: the keytab's key gets a ticket-granting ticket, and that gets
 * the broker's.  The library makes and checks the messages one step at a time, and net/kdc.c
 * carries them.  Tickets stay in this process's memory, and no other cache is read or written.
 */
#include "postgres.h"

#include <krb5.h>
#include <profile.h>

#include "lib/stringinfo.h"
#include "utils/formatting.h"

#include "connect/credentials/fetch.h"
#include "net/kdc.h"
#include "pg/small_file.h"

#define KEYTAB_TYPE "FILE:"
#define KEYTAB_FIRST_BYTE 5
#define DEFAULT_CLOCK_SKEW_SECONDS 300

/* A silent KDC leaves time for two more within sasl.login.read.timeout.ms. */
#define KDCS_PER_TIMEOUT 3

/* The library's objects are not in our memory contexts, so release() frees them. */
typedef struct Kerberos
{
	krb5_context context;
	profile_t profile; /* krb5.conf */
	krb5_keytab keytab;
	krb5_ccache cache;
	krb5_creds wanted; /* only the client and the server */
	krb5_creds ticket;
	krb5_init_creds_context login;	 /* the exchange for the ticket-granting ticket */
	krb5_tkt_creds_context granting; /* then the one for the broker's */
	krb5_data request;
	krb5_data realm; /* that the request is for */

	const char *doing; /* for errors */
	const char *kdc_realm;
	Kdc *kdc;
	MemoryContextCallback cleanup;
} Kerberos;

static void
release(void *argument)
{
	Kerberos *kerberos = argument;
	krb5_context context = kerberos->context;

	krb5_free_data_contents(context, &kerberos->request);
	krb5_free_data_contents(context, &kerberos->realm);
	krb5_tkt_creds_free(context, kerberos->granting);
	krb5_init_creds_free(context, kerberos->login);
	krb5_free_cred_contents(context, &kerberos->ticket);
	krb5_free_cred_contents(context, &kerberos->wanted);
	if (kerberos->cache)
		krb5_cc_destroy(context, kerberos->cache);
	if (kerberos->keytab)
		krb5_kt_close(context, kerberos->keytab);
	profile_release(kerberos->profile);
	krb5_free_context(context);
}

/* The first few principals in the keytab, which has an entry for each key of each. */
static const char *
principals_in_keytab(const Kerberos *kerberos)
{
	krb5_context context = kerberos->context;
	char listed[NET_ERROR_SIZE / 2] = "";
	krb5_keytab_entry entry;
	krb5_kt_cursor cursor;
	char *name;

	if (kerberos->keytab == NULL || krb5_kt_start_seq_get(context, kerberos->keytab, &cursor) != 0)
		return "";
	while (krb5_kt_next_entry(context, kerberos->keytab, &entry, &cursor) == 0)
	{
		if (krb5_unparse_name(context, entry.principal, &name) == 0)
		{
			char quoted[sizeof(listed)];

			snprintf(quoted, sizeof(quoted), ", \"%s\"", name);
			if (strstr(listed, quoted) == NULL && strlen(listed) + strlen(quoted) < sizeof(listed))
				strlcat(listed, quoted, sizeof(listed));
			krb5_free_unparsed_name(context, name);
		}
		krb5_free_keytab_entry_contents(context, &entry);
	}
	krb5_kt_end_seq_get(context, kerberos->keytab, &cursor);
	if (listed[0] == '\0')
		return " (the keytab is empty or cut short)";
	return psprintf(" (the keytab has %s)", plain_text(listed + 1, (int) strlen(listed + 1)));
}

static const char *
advice_for(const Kerberos *kerberos, krb5_error_code code)
{
	switch (code)
	{
		case KRB5KDC_ERR_C_PRINCIPAL_UNKNOWN:
			return "; check sasl.kerberos.principal";
		case KRB5_KT_NOTFOUND:
			return psprintf("; check sasl.kerberos.principal%s", principals_in_keytab(kerberos));
		case KRB5KDC_ERR_PREAUTH_FAILED:
		case KRB5KRB_AP_ERR_BAD_INTEGRITY:
			return "; the keytab's key may have been replaced";
		case KRB5KDC_ERR_S_PRINCIPAL_UNKNOWN:
			return "; check sasl.kerberos.service.name, and the broker's name in bootstrap.servers";
		default:
			return "";
	}
}

static bool
succeeded(Fetch *fetch, krb5_error_code code)
{
	const Kerberos *kerberos = fetch->state;

	if (code == 0)
		return true;

	const char *message = krb5_get_error_message(kerberos->context, code);

	fetch_fail(fetch, "could not %s: %s%s", kerberos->doing,
			   plain_text(message, (int) strlen(message)), advice_for(kerberos, code));
	krb5_free_error_message(kerberos->context, message);
	return false;
}

/* NULL if they are to be looked up in DNS. */
static char *
configured_kdcs(const Kerberos *kerberos, const char *realm)
{
	const char *path[] = {"realms", realm, "kdc", NULL};
	StringInfo servers = makeStringInfo();
	char **values;
	int use_dns = true;

	if (profile_get_values(kerberos->profile, path, &values) != 0)
	{
		profile_get_boolean(kerberos->profile, "libdefaults", "dns_lookup_kdc", NULL, true,
							&use_dns);
		return use_dns ? NULL : "";
	}
	for (char **value = values; *value; value++)
		appendStringInfo(servers, "%s ", *value);
	profile_free_list(values);
	return servers->data;
}

static void
send_request(Fetch *fetch)
{
	Kerberos *kerberos = fetch->state;
	const char *realm = pnstrdup(kerberos->realm.data, kerberos->realm.length);
	int64 timeout_ms = setting_int(fetch->settings, SETTING_SASL_LOGIN_READ_TIMEOUT_MS);

	if (kerberos->kdc == NULL || strcmp(realm, kerberos->kdc_realm) != 0)
	{
		network_object_free(kerberos->kdc);
		kerberos->kdc = kdc_open(&fetch->network, realm, configured_kdcs(kerberos, realm),
								 (int) (timeout_ms / KDCS_PER_TIMEOUT + 1));
		kerberos->kdc_realm = realm;
	}
	kdc_send(kerberos->kdc, (Bytes){kerberos->request.data, (int32) kerberos->request.length});
	fetch->service = "the KDC";
}

/* Leaves the ticket alone in the cache. */
static bool
keep_ticket(Fetch *fetch)
{
	Kerberos *kerberos = fetch->state;

	return succeeded(fetch, krb5_cc_initialize(kerberos->context, kerberos->cache,
											   kerberos->ticket.client)) &&
		   succeeded(fetch,
					 krb5_cc_store_cred(kerberos->context, kerberos->cache, &kerberos->ticket));
}

/*
 * The library would adopt the KDC's time.  If it is the KDC that is wrong, the broker then refuses
 * the ticket and does not say why.
 */
static bool
check_clock(Fetch *fetch)
{
	const Kerberos *kerberos = fetch->state;
	double behind = difftime((uint32) kerberos->ticket.times.authtime, time(NULL));
	int allowed = DEFAULT_CLOCK_SKEW_SECONDS;

	profile_get_integer(kerberos->profile, "libdefaults", "clockskew", NULL,
						DEFAULT_CLOCK_SKEW_SECONDS, &allowed);
	if (behind > allowed || -behind > allowed)
		fetch_fail(fetch, "clock skew too great: this server's clock is %.0f s %s the KDC's",
				   Max(behind, -behind), behind > 0 ? "behind" : "ahead of");
	return fetch->error == NULL;
}

/*
 * The principal is built here from the name that we connect to, as Java's is.  Left to the library,
 * it would involve DNS queries that block.
 */
static bool
name_service(Fetch *fetch)
{
	Kerberos *kerberos = fetch->state;
	const char *service = fetch_required_setting(fetch, SETTING_SASL_KERBEROS_SERVICE_NAME);
	const char *host = asc_tolower(fetch->broker_host, strlen(fetch->broker_host));
	const krb5_data *own_realm = &kerberos->wanted.client->realm;
	char **realms;
	char *name;

	if (service == NULL || !succeeded(fetch, krb5_get_host_realm(kerberos->context, host, &realms)))
		return false;

	const char *realm =
		*realms[0] ? pstrdup(realms[0]) : pnstrdup(own_realm->data, own_realm->length);

	krb5_free_host_realm(kerberos->context, realms);
	if (!succeeded(fetch, krb5_build_principal(kerberos->context, &kerberos->wanted.server,
											   strlen(realm), realm, service, host, NULL)) ||
		!succeeded(fetch, krb5_unparse_name(kerberos->context, kerberos->wanted.server, &name)))
		return false;
	fetch->credentials.service_principal = pstrdup(name);
	krb5_free_unparsed_name(kerberos->context, name);
	kerberos->doing = psprintf("get a ticket for %s", fetch->credentials.service_principal);
	return true;
}

static bool
begin_granting(Fetch *fetch)
{
	Kerberos *kerberos = fetch->state;
	krb5_context context = kerberos->context;

	return succeeded(fetch,
					 krb5_init_creds_get_creds(context, kerberos->login, &kerberos->ticket)) &&
		   check_clock(fetch) && keep_ticket(fetch) && name_service(fetch) &&
		   succeeded(fetch, krb5_tkt_creds_init(context, kerberos->cache, &kerberos->wanted, 0,
												&kerberos->granting));
}

static void
finish(Fetch *fetch)
{
	Kerberos *kerberos = fetch->state;
	krb5_context context = kerberos->context;
	const krb5_ticket_times *times = &kerberos->ticket.times;

	krb5_free_cred_contents(context, &kerberos->ticket);
	kerberos->ticket = (krb5_creds){0};
	if (!succeeded(fetch,
				   krb5_tkt_creds_get_creds(context, kerberos->granting, &kerberos->ticket)) ||
		!keep_ticket(fetch))
		return;
	fetch->credentials.ticket_cache =
		psprintf("MEMORY:%s", krb5_cc_get_name(context, kerberos->cache));
	/* These times are whole seconds, so up to one of them has already passed. */
	fetch->lifetime_seconds =
		Max(difftime((uint32) times->endtime, (uint32) times->authtime) - 1, 1);
}

/* Gives the library the KDC's answer, which is empty at the start.  True if it has a new request.
 */
static bool
take_step(Fetch *fetch, Bytes answer)
{
	Kerberos *kerberos = fetch->state;
	krb5_context context = kerberos->context;
	krb5_data input = {.length = answer.len, .data = (char *) answer.data};
	unsigned int flags = 0;

	krb5_free_data_contents(context, &kerberos->request);
	krb5_free_data_contents(context, &kerberos->realm);
	if (kerberos->granting == NULL)
	{
		if (!succeeded(fetch, krb5_init_creds_step(context, kerberos->login, &input,
												   &kerberos->request, &kerberos->realm, &flags)))
			return false;
		if (flags & KRB5_INIT_CREDS_STEP_FLAG_CONTINUE)
			return true;
		if (!begin_granting(fetch))
			return false;
		input.length = 0;
	}
	if (!succeeded(fetch, krb5_tkt_creds_step(context, kerberos->granting, &input,
											  &kerberos->request, &kerberos->realm, &flags)))
		return false;
	if (flags & KRB5_TKT_CREDS_STEP_FLAG_CONTINUE)
		return true;
	finish(fetch);
	return false;
}

static bool
poll_kdc(Fetch *fetch)
{
	Kerberos *kerberos = fetch->state;
	Bytes result;
	int status;

	while ((status = kdc_poll(kerberos->kdc, &result)) == NET_DONE && take_step(fetch, result))
		send_request(fetch);
	if (status == NET_AGAIN)
		return false;
	if (status == NET_FAILED)
		fetch_fail(fetch, "%s", result.data);
	network_object_free(kerberos->kdc);
	kerberos->kdc = NULL;
	return true;
}

static bool
begin_login(Fetch *fetch, const char *principal, const char *path)
{
	Kerberos *kerberos = fetch->state;

	kerberos->doing = "read the Kerberos configuration";
	if (!succeeded(fetch, krb5_init_context(&kerberos->context)))
		return false;
	kerberos->cleanup = (MemoryContextCallback){.func = release, .arg = kerberos};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &kerberos->cleanup);
	kerberos->doing = psprintf("log in as Kerberos principal \"%s\"", principal);

	krb5_context context = kerberos->context;

	return succeeded(fetch, krb5_get_profile(context, &kerberos->profile)) &&
		   succeeded(fetch, krb5_parse_name(context, principal, &kerberos->wanted.client)) &&
		   succeeded(fetch, krb5_kt_resolve(context, psprintf(KEYTAB_TYPE "%s", path),
											&kerberos->keytab)) &&
		   succeeded(fetch, krb5_cc_new_unique(context, "MEMORY", NULL, &kerberos->cache)) &&
		   succeeded(fetch, krb5_init_creds_init(context, kerberos->wanted.client, NULL, NULL, 0,
												 NULL, &kerberos->login)) &&
		   succeeded(fetch, krb5_init_creds_set_keytab(context, kerberos->login, kerberos->keytab));
}

void
fetch_kerberos_ticket(Fetch *fetch, const char *answer)
{
	const char *path = fetch_required_setting(fetch, SETTING_SASL_KERBEROS_KEYTAB);
	const char *principal = fetch_required_setting(fetch, SETTING_SASL_KERBEROS_PRINCIPAL);
	Bytes keytab;

	if (fetch->error)
		return;
	if (pg_strncasecmp(path, KEYTAB_TYPE, strlen(KEYTAB_TYPE)) == 0)
		path += strlen(KEYTAB_TYPE);

	/* The library would wait for ever on a named pipe. */
	const char *problem = read_small_file(path, &keytab);

	if (problem == NULL && (keytab.len == 0 || keytab.data[0] != KEYTAB_FIRST_BYTE))
		problem = "it is not a keytab, or is still in base64";
	if (problem)
	{
		fetch_fail(fetch, "could not read keytab \"%s\": %s", path, problem);
		return;
	}
	explicit_bzero((char *) keytab.data, keytab.len);
	fetch->state = palloc0(sizeof(Kerberos));
	if (begin_login(fetch, principal, path) && take_step(fetch, bytes_of_string("")))
	{
		send_request(fetch);
		fetch->poll = poll_kdc;
	}
}
