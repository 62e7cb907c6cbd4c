/* The steps from a bootstrap server's name to a working connection with every broker. */
#include "postgres.h"

#include "api/diagnose/diagnosis.h"
#include "connect/link_transport.h"

typedef enum ReachStage
{
	STAGE_DNS,
	STAGE_TCP,
	STAGE_TLS,
	STAGE_VERSIONS,
	STAGE_AUTHENTICATION,
	STAGE_READY
} ReachStage;

static const char *const stage_names[] = {"dns", "tcp", "tls", "api versions", "authentication"};

typedef struct Visit
{
	const char *name;
	StreamReport report;
	ReachStage stage; /* the first that was not passed */
	const char *error;
} Visit;

static const char *
login_hint(const Settings *settings)
{
	switch (setting_enum(settings, SETTING_SASL_MECHANISM))
	{
		case MECHANISM_OAUTHBEARER:
			return "Check the sasl.oauthbearer.* settings, and the audience and issuer that the "
				   "broker expects.";
		case MECHANISM_GSSAPI:
			return "Check the sasl.kerberos.* settings, the realm's KDCs in the server's "
				   "krb5.conf, "
				   "and that the clocks of the server, the KDC and the broker agree.";
		case MECHANISM_AWS_MSK_IAM:
			return "Check the aws.* settings, and that the IAM policy allows "
				   "kafka-cluster:Connect.";
		default:
			return "Check sasl.mechanism, and sasl.username and sasl.password or sasl.jaas.config.";
	}
}

static const char *
hint_for(ReachStage stage, const Settings *settings)
{
	switch (stage)
	{
		case STAGE_DNS:
			return "Check the name in bootstrap.servers, and that the database server can resolve "
				   "it.";
		case STAGE_TCP:
			return "Check the port in bootstrap.servers, that the broker is running, and that no "
				   "firewall stands between the database server and the broker.";
		case STAGE_TLS:
			return "Check that this port uses TLS, that ssl.truststore.location holds the broker's "
				   "authority, and any client certificate in the ssl.* settings.";
		case STAGE_VERSIONS:
			return settings_use_tls(settings)
					   ? "Check that this port is a Kafka broker's."
					   : "Check that this port is a Kafka broker's. If it uses TLS, "
						 "set security.protocol to SSL or SASL_SSL.";
		default:
			return login_hint(settings);
	}
}

/* NULL if the broker has all that any delivery guarantee needs. */
static const char *
missing_api(const KafkaProbe *probe)
{
	static const KafkaApi needed[] = {KAFKA_API_METADATA, KAFKA_API_PRODUCE,
									  KAFKA_API_FIND_COORDINATOR, KAFKA_API_OFFSET_COMMIT,
									  KAFKA_API_OFFSET_FETCH};

	for (size_t i = 0; i < lengthof(needed); i++)
		if (kafka_probe_version(probe, needed[i]) < 0)
			return kafka_apis[needed[i]].name;
	return NULL;
}

static ReachStage
stage_of_failure(const Diagnosis *diagnosis, const StreamReport *report)
{
	if (report->addresses == NULL)
		return STAGE_DNS;
	if (report->peer == NULL)
		return STAGE_TCP;
	if (report->tls == NULL && settings_use_tls(diagnosis->producer->settings))
		return STAGE_TLS;
	return kafka_probe_knows_versions(diagnosis->candidate) &&
				   settings_use_sasl(diagnosis->producer->settings)
			   ? STAGE_AUTHENTICATION
			   : STAGE_VERSIONS;
}

/* Connects and logs in, and says how far that got.  The connection becomes diagnosis->candidate. */
static Visit *
visit_endpoint(Diagnosis *diagnosis, const KafkaEndpoint *endpoint)
{
	const KafkaTransport *transport = &diagnosis->link->transport;
	const char *host = pnstrdup(endpoint->host.data, Max(endpoint->host.len, 0));
	const char *address = psprintf(strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, endpoint->port);
	Visit *visit = palloc0(sizeof(Visit));

	visit->name = endpoint->id < 0 ? address : psprintf("broker %d at %s", endpoint->id, address);
	kafka_probe_free(diagnosis->candidate);
	diagnosis->candidate = NULL;
	diagnosis->candidate = kafka_probe_create(diagnosis->link->client, endpoint, visit->name);
	transport_observe(transport, &visit->report);

	const KafkaAnswer *answer = ask(diagnosis, diagnosis->candidate, KAFKA_ASK_NOTHING, NULL, NULL);

	transport_observe(transport, NULL);
	visit->stage = STAGE_READY;
	if (answer->error != KAFKA_NONE)
	{
		visit->stage = stage_of_failure(diagnosis, &visit->report);
		visit->error = pstrdup(answer->message);
	}
	else if (missing_api(diagnosis->candidate))
	{
		visit->stage = STAGE_VERSIONS;
		visit->error = psprintf("%s: no version of %s that both sides speak", visit->name,
								missing_api(diagnosis->candidate));
	}
	return visit;
}

static void
adopt_candidate(Diagnosis *diagnosis)
{
	kafka_probe_free(diagnosis->probe);
	diagnosis->probe = diagnosis->candidate;
	diagnosis->candidate = NULL;
}

static void
report_stages(Diagnosis *diagnosis, const Visit *visit)
{
	const Settings *settings = diagnosis->producer->settings;
	const char *findings[] = {
		[STAGE_DNS] = visit->report.addresses,
		[STAGE_TCP] = psprintf("connected to %s", visit->report.peer ? visit->report.peer : ""),
		[STAGE_TLS] = visit->report.tls,
		[STAGE_VERSIONS] = psprintf("Produce version %d, Metadata version %d",
									kafka_probe_version(diagnosis->candidate, KAFKA_API_PRODUCE),
									kafka_probe_version(diagnosis->candidate, KAFKA_API_METADATA)),
		[STAGE_AUTHENTICATION] =
			settings_use_sasl(settings) ? setting_text(settings, SETTING_SASL_MECHANISM) : NULL,
	};

	for (ReachStage stage = STAGE_DNS; stage < visit->stage; stage++)
		if (findings[stage])
			step_passed(diagnosis, stage_names[stage],
						psprintf("%s: %s", visit->name, findings[stage]));
	if (visit->stage != STAGE_READY)
		step_failed(diagnosis, stage_names[visit->stage], visit->error,
					hint_for(visit->stage, settings));
}

/* True if it works. */
static bool
check_broker(Diagnosis *diagnosis, const KafkaEndpoint *endpoint)
{
	const Visit *visit = visit_endpoint(diagnosis, endpoint);

	if (visit->stage == STAGE_READY)
		step_passed(diagnosis, "broker", psprintf("%s can be reached", visit->name));
	else
		step_failed(diagnosis, "broker", visit->error,
					visit->stage <= STAGE_TLS
						? "Clients connect to the address in the broker's advertised.listeners, "
						  "whatever bootstrap.servers says. Make it one that the database server "
						  "can reach and, with TLS, that the broker's certificate names."
						: hint_for(visit->stage, diagnosis->producer->settings));
	return visit->stage == STAGE_READY;
}

static bool
check_brokers(Diagnosis *diagnosis)
{
	const KafkaAnswer *answer = ask(diagnosis, diagnosis->probe, KAFKA_ASK_METADATA, NULL, NULL);
	KafkaMetadataResponse metadata = answer->metadata;

	if (answer->error != KAFKA_NONE || metadata.broker_count == 0)
	{
		step_failed(diagnosis, "metadata",
					answer->error != KAFKA_NONE ? answer->message : "the cluster lists no broker",
					answer->error == KAFKA_NETWORK_EXCEPTION &&
							!settings_use_sasl(diagnosis->producer->settings)
						? "If this port needs a login, set security.protocol to SASL_SSL or "
						  "SASL_PLAINTEXT."
						: "See the broker's log.");
		return false;
	}
	step_passed(diagnosis, "metadata",
				psprintf("cluster %.*s has %d broker%s", Max(metadata.cluster_id.len, 0),
						 metadata.cluster_id.data ? metadata.cluster_id.data : "",
						 metadata.broker_count, metadata.broker_count == 1 ? "" : "s"));

	/*
	 * Only the controller may be asked about creating a topic.  So its connection replaces the
	 * probe, and that must happen last, because the metadata is freed with the old probe.
	 */
	int controller = -1;

	for (int i = 0; i < metadata.broker_count; i++)
	{
		if (controller < 0 && metadata.brokers[i].id == metadata.controller_id)
			controller = i;
		else
			check_broker(diagnosis, &metadata.brokers[i]);
	}
	if (controller >= 0 && check_broker(diagnosis, &metadata.brokers[controller]))
		adopt_candidate(diagnosis);
	return true;
}

bool
diagnose_reach(Diagnosis *diagnosis)
{
	KafkaEndpoint endpoint;
	int count = 0;

	for (; kafka_bootstrap_server(diagnosis->link->client, count, &endpoint); count++)
	{
		const Visit *visit = visit_endpoint(diagnosis, &endpoint);

		report_stages(diagnosis, visit);
		if (visit->stage == STAGE_READY)
			adopt_candidate(diagnosis);
	}
	if (count == 0)
		step_failed(diagnosis, "dns", "bootstrap.servers is not set",
					"Set it with kproducer.configure.");
	return diagnosis->probe && check_brokers(diagnosis);
}
