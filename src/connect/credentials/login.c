#include "postgres.h"

#include "utils/memutils.h"

#include "connect/credentials/fetch.h"
#include "connect/credentials/login.h"

#define MAX_LIFETIME_SECONDS (24 * 3600.0)
#define MAX_DOUBLINGS 20

typedef struct Mechanism
{
	const SaslMethod *method;
	FetchStep source;
	bool is_per_broker; /* each broker takes credentials of its own */
} Mechanism;

static const Mechanism mechanisms[] = {
	[MECHANISM_PLAIN] = {&sasl_plain, fetch_password},
	[MECHANISM_SCRAM_SHA_256] = {&sasl_scram_sha_256, fetch_password},
	[MECHANISM_SCRAM_SHA_512] = {&sasl_scram_sha_512, fetch_password},
	[MECHANISM_OAUTHBEARER] = {&sasl_oauthbearer, fetch_oauth_token},
	[MECHANISM_AWS_MSK_IAM] = {&sasl_aws_msk_iam, fetch_aws_key},
	[MECHANISM_GSSAPI] = {&sasl_gssapi, fetch_kerberos_ticket, true},
};

struct LoginManager
{
	const Network *network;
	Http *http;
	const Settings *settings;
	Mechanism mechanism;
	char *broker_host;	/* the first one's, which may name the AWS region */
	LoginManager *next; /* for another broker, if the mechanism is per broker */

	Fetch *current; /* the last that succeeded */
	int64 expires_us;
	Fetch *failed; /* the last one, if it failed */
	Fetch *running;
	int64 started_us;
	int64 next_fetch_us;
	int failures; /* failed fetches and logins since the last login that worked */
};

typedef struct Attempt
{
	LoginManager *login;
	SaslExchange *exchange; /* NULL until there are credentials */
	bool succeeded;
	char host[FLEXIBLE_ARRAY_MEMBER];
} Attempt;

static void
refuse_missing_mechanism(Fetch *fetch, const char *answer)
{
	fetch_fail(fetch, "security.protocol asks for SASL, but sasl.mechanism is not set");
}

static int64
after_backoff(LoginManager *login)
{
	int64 first_ms = setting_int(login->settings, SETTING_SASL_LOGIN_RETRY_BACKOFF_MS);
	int64 longest_ms = setting_int(login->settings, SETTING_SASL_LOGIN_RETRY_BACKOFF_MAX_MS);
	int64 pause_ms = Min(first_ms << login->failures, longest_ms);

	login->failures = Min(login->failures + 1, MAX_DOUBLINGS);
	return loop_now_us() + pause_ms * US_PER_MS;
}

static void
collect_fetch(LoginManager *login)
{
	Fetch *fetch = login->running;

	if (fetch == NULL || !fetch_poll(fetch))
		return;
	login->running = NULL;
	fetch_free(login->failed);
	login->failed = fetch->error ? fetch : NULL;
	if (fetch->error)
	{
		bool renewing = login->current && login->current->lifetime_seconds > 0;

		/* A file or a setting is simply read again for the next connection. */
		login->next_fetch_us = fetch->service || renewing ? after_backoff(login) : 0;
		return;
	}

	int64 lifetime_us =
		(int64) (Min(fetch->lifetime_seconds, MAX_LIFETIME_SECONDS) * US_PER_SECOND);
	int64 percent = setting_int(login->settings, SETTING_SASL_LOGIN_REFRESH_WINDOW_FACTOR);

	fetch_free(login->current);
	login->current = fetch;
	login->expires_us = login->started_us + lifetime_us;
	login->next_fetch_us = login->started_us + lifetime_us * percent / 100;
}

static void
fetch_if_due(LoginManager *login, int64 now_us)
{
	if (login->running || now_us < login->next_fetch_us)
		return;
	login->started_us = now_us;
	login->running = fetch_start(login->network, login->http, login->settings, login->broker_host,
								 login->mechanism.source);
	collect_fetch(login);
}

static void
keep_fresh(LoginManager *login)
{
	collect_fetch(login);
	if (login->current == NULL || login->current->lifetime_seconds == 0)
		return;

	/* Once they have expired, it is left to the next connection to ask. */
	int64 now_us = loop_now_us();

	if (now_us < login->expires_us)
		fetch_if_due(login, now_us);
	if (login->running == NULL && now_us < login->next_fetch_us)
		loop_wake_at(login->network->loop, login->next_fetch_us);
}

void
login_poll(LoginManager *login)
{
	for (; login; login = login->next)
		keep_fresh(login);
}

static KafkaSaslStep
begin_exchange(Attempt *attempt, Bytes *response)
{
	LoginManager *login = attempt->login;
	SaslPeer peer = {attempt->host, "kproducer/" KPRODUCER_VERSION, time(NULL)};
	int64 now_us = loop_now_us();

	fetch_if_due(login, now_us);
	if (login->current == NULL || now_us > login->expires_us)
	{
		if (login->failed == NULL)
			return KAFKA_SASL_WAIT;
		*response = bytes_of_string(
			MemoryContextStrdup(GetMemoryChunkContext(attempt), login->failed->error));
		return KAFKA_SASL_FAILED;
	}
	if (!pg_strong_random(peer.random, sizeof(peer.random)))
	{
		*response = bytes_of_string("could not generate a random nonce");
		return KAFKA_SASL_FAILED;
	}
	return sasl_begin(&attempt->exchange, login->mechanism.method, &login->current->credentials,
					  &peer, response);
}

static KafkaSaslStep
attempt_step(void *argument, Bytes challenge, Bytes *response)
{
	Attempt *attempt = argument;
	KafkaSaslStep step = attempt->exchange ? sasl_step(attempt->exchange, challenge, response)
										   : begin_exchange(attempt, response);

	attempt->succeeded = step == KAFKA_SASL_DONE;
	if (attempt->succeeded)
		attempt->login->failures = 0;
	return step;
}

static void
end_exchange(void *argument)
{
	sasl_end(((Attempt *) argument)->exchange);
}

static LoginManager *
manager_for(LoginManager *login, const char *host)
{
	while (login->mechanism.is_per_broker && login->broker_host &&
		   strcmp(login->broker_host, host) != 0)
	{
		if (login->next == NULL)
		{
			login->next = MemoryContextAlloc(login->network->memory, sizeof(LoginManager));
			*login->next =
				(LoginManager){login->network, login->http, login->settings, login->mechanism};
		}
		login = login->next;
	}
	return login;
}

static void *
attempt_begin(void *context, const char *host)
{
	LoginManager *login = manager_for(context, host);
	size_t host_size = strlen(host) + 1;
	Attempt *attempt =
		network_object_create(login->network, sizeof(Attempt) + host_size, end_exchange);

	attempt->login = login;
	memcpy(attempt->host, host, host_size);
	if (login->broker_host == NULL)
		login->broker_host = MemoryContextStrdup(login->network->memory, host);
	return attempt;
}

static void
attempt_end(void *argument)
{
	Attempt *attempt = argument;
	LoginManager *login = attempt->login;

	/* Credentials that the broker refused may have been revoked, so new ones are fetched soon. */
	if (attempt->exchange && !attempt->succeeded)
	{
		int64 soon_us = after_backoff(login);

		login->next_fetch_us = Min(login->next_fetch_us, soon_us);
	}
	network_object_free(attempt);
}

LoginManager *
login_create(const Network *network, Http *http, const Settings *settings,
			 KafkaAuthenticator *authenticator)
{
	SaslMechanism chosen = setting_enum(settings, SETTING_SASL_MECHANISM);

	if (!settings_use_sasl(settings))
		return NULL;

	LoginManager *login = MemoryContextAlloc(network->memory, sizeof(LoginManager));

	*login = (LoginManager){.network = network, .http = http, .settings = settings};
	login->mechanism = chosen == MECHANISM_NONE ? (Mechanism){&sasl_plain, refuse_missing_mechanism}
												: mechanisms[chosen];
	*authenticator = (KafkaAuthenticator){.context = login,
										  .mechanism = sasl_mechanism_name(login->mechanism.method),
										  .begin = attempt_begin,
										  .step = attempt_step,
										  .end = attempt_end};
	return login;
}
