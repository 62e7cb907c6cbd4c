#include "postgres.h"

#include <limits.h>

#include "utils/formatting.h"
#include "utils/varlena.h"

#include "settings/import/names.h"

/* Where the values differ too, translate.c has the rule. */
const SettingAlias setting_aliases[] = {
	{"partitioner.class", SETTING_PARTITIONER},
	{"sasl.oauthbearer.client.credentials.client.id", SETTING_SASL_OAUTHBEARER_CLIENT_ID},
	{"sasl.oauthbearer.client.credentials.client.secret", SETTING_SASL_OAUTHBEARER_CLIENT_SECRET},
	{"sasl.oauthbearer.jwt.retriever.class", SETTING_SASL_OAUTHBEARER_GRANT_TYPE},
	{"schema.registry.basic.auth.user.info", SETTING_BASIC_AUTH_USER_INFO},
	{"schema.registry.basic.auth.credentials.source", SETTING_BASIC_AUTH_CREDENTIALS_SOURCE},
	/* librdkafka's */
	{"metadata.broker.list", SETTING_BOOTSTRAP_SERVERS},
	{"request.required.acks", SETTING_ACKS},
	{"message.timeout.ms", SETTING_DELIVERY_TIMEOUT_MS},
	{"message.send.max.retries", SETTING_RETRIES},
	{"message.max.bytes", SETTING_MAX_REQUEST_SIZE},
	{"max.in.flight", SETTING_MAX_IN_FLIGHT_REQUESTS_PER_CONNECTION},
	{"queue.buffering.max.ms", SETTING_LINGER_MS},
	{"queue.buffering.max.kbytes", SETTING_BUFFER_MEMORY},
	{"compression.codec", SETTING_COMPRESSION_TYPE},
	{"socket.send.buffer.bytes", SETTING_SEND_BUFFER_BYTES},
	{"socket.receive.buffer.bytes", SETTING_RECEIVE_BUFFER_BYTES},
	{"sasl.mechanisms", SETTING_SASL_MECHANISM},
	{"sasl.oauthbearer.assertion.jwt.template.file",
	 SETTING_SASL_OAUTHBEARER_ASSERTION_TEMPLATE_FILE},
	{"ssl.ca.location", SETTING_SSL_TRUSTSTORE_LOCATION},
	{"ssl.ca.pem", SETTING_SSL_TRUSTSTORE_CERTIFICATES},
	{"ssl.certificate.pem", SETTING_SSL_KEYSTORE_CERTIFICATE_CHAIN},
	{"ssl.key.pem", SETTING_SSL_KEYSTORE_KEY},
	{"schema.registry.ssl.ca.location", SETTING_SCHEMA_REGISTRY_SSL_TRUSTSTORE_LOCATION},
	{NULL},
};

#define CONSUMERS "Only consumers use it."
#define METRICS "Metrics are in kproducer.metrics and kproducer.prometheus()."
#define VERSIONS "Protocol versions are always negotiated with each broker."
#define STORE_TYPE "PEM and PKCS12 are told apart by their content."
#define JAVA "It concerns only Java's security providers."
#define LIBRDKAFKA "It concerns only the workings of librdkafka."
#define BY_REGISTRY "Each message is encoded by the registry's schema, and held if it does not fit."
#define TICKETS "Tickets come from the keytab, and are renewed by sasl.login.refresh.window.factor."
#define JAVA_OBJECTS "It concerns only how Java's objects are serialized."
#define REGISTRY_WAITS                                                                             \
	"request.timeout.ms bounds each request to the registry, and all are retried."
#define ROUNDS "Batches are bounded by batch.size and buffer.memory."

const IgnoredName ignored_names[] = {
	{"group.*", NULL, CONSUMERS},
	{"session.timeout.ms", NULL, CONSUMERS},
	{"heartbeat.interval.ms", NULL, CONSUMERS},
	{"auto.offset.reset", NULL, CONSUMERS},
	{"auto.commit.interval.ms", NULL, CONSUMERS},
	{"enable.auto.*", NULL, CONSUMERS},
	{"enable.partition.eof", NULL, CONSUMERS},
	{"fetch.*", NULL, CONSUMERS},
	{"max.poll.*", NULL, CONSUMERS},
	{"max.partition.fetch.bytes", NULL, CONSUMERS},
	{"partition.assignment.strategy", NULL, CONSUMERS},
	{"isolation.level", NULL, CONSUMERS},
	{"check.crcs", NULL, CONSUMERS},
	{"default.api.timeout.ms", NULL, CONSUMERS},
	{"exclude.internal.topics", NULL, CONSUMERS},
	{"key.deserializer", NULL, CONSUMERS},
	{"value.deserializer", NULL, CONSUMERS},
	{"specific.avro.reader", NULL, CONSUMERS},
	{"specific.protobuf.*", NULL, CONSUMERS},
	{"topic.creation.enable", "true ", "Topics are created if topic.creation.default.* is set."},
	{"topic.creation.groups", "", "Give a topic its own topic.creation.default.* instead."},
	{"topic.creation.default.include", NULL,
	 "As in Kafka Connect, the defaults are for all topics."},
	{"topic.creation.default.exclude", NULL,
	 "As in Kafka Connect, the defaults are for all topics."},
	{"client.rack", NULL, "Records are not placed by rack."},
	{"partitioner.rack.aware", NULL,
	 "Records without a key go to the faster brokers, in any rack."},
	{"allow.auto.create.topics", "true ", "The brokers decide whether a topic is created on use."},
	{"metric.reporters", NULL, METRICS},
	{"metrics.*", NULL, METRICS},
	{"enable.metrics.push", NULL, METRICS},
	{"auto.include.jmx.reporter", NULL, METRICS},
	{"statistics.interval.ms", NULL, METRICS},
	{"client.dns.lookup", "use_all_dns_ips default ",
	 "Every address of a name is tried, and names are never replaced by canonical ones."},
	{"bootstrap.resolve.timeout.ms", NULL, "Names are resolved again for as long as it takes."},
	{"metadata.cluster.check.enable", NULL, "A change of cluster is always noticed."},
	{"transaction.two.phase.commit.enable", "false ",
	 "The outbox already makes the two commits one, without two-phase commit."},
	{"interceptor.classes", "",
	 "Java classes cannot run here. Write SQL functions for interceptors.on.send or "
	 "interceptors.on.acknowledgement."},
	{"config.providers*", NULL, "The providers file, directory and env are always there."},
	{"security.providers", NULL, JAVA},
	{"ssl.provider", NULL, JAVA},
	{"ssl.keymanager.algorithm", NULL, JAVA},
	{"ssl.trustmanager.algorithm", NULL, JAVA},
	{"ssl.secure.random.implementation", NULL, JAVA},
	{"ssl.engine.factory.class", "", "Java classes cannot run here; TLS is OpenSSL's."},
	{"ssl.protocol", NULL, "The newest version in ssl.enabled.protocols is negotiated."},
	{"ssl.truststore.type", NULL, STORE_TYPE},
	{"ssl.keystore.type", NULL, STORE_TYPE},
	{"schema.registry.ssl.protocol", NULL, "The newest enabled version of TLS is negotiated."},
	{"schema.registry.ssl.truststore.type", NULL, STORE_TYPE},
	{"schema.registry.ssl.keystore.type", NULL, STORE_TYPE},
	{"sasl.kerberos.kinit.cmd", NULL, TICKETS},
	{"sasl.kerberos.min.time.before.relogin", NULL, TICKETS},
	{"sasl.kerberos.ticket.renew.*", NULL, TICKETS},
	{"sasl.login.class", "", "Java classes cannot run here."},
	{"sasl.login.connect.timeout.ms", NULL, "sasl.login.read.timeout.ms covers connecting too."},
	{"sasl.login.refresh.*", NULL, "sasl.login.refresh.window.factor alone decides on renewal."},
	{"sasl.oauthbearer.method", "oidc ", "Tokens come from sasl.oauthbearer.token.endpoint.url."},
	{"enable.sasl.oauthbearer.unsecure.jwt", "false ", "Unsigned tokens are never made."},
	{"ssl.client.auth", NULL, "Only brokers use it."},
	{"sasl.oauthbearer.header.urlencode", "false ",
	 "The client's id and secret are sent as they are."},
	{"sasl.oauthbearer.jwt.validator.class", NULL, "Only brokers validate tokens."},
	{"sasl.oauthbearer.allow.unverified.*", NULL, "Only brokers validate tokens."},
	{"sasl.oauthbearer.jwks.*", NULL, "Only brokers validate tokens."},
	{"sasl.oauthbearer.expected.*", NULL, "Only brokers validate tokens."},
	{"sasl.oauthbearer.clock.skew.seconds", NULL, "Only brokers validate tokens."},
	{"sasl.oauthbearer.scope.claim.name", NULL, "Only brokers validate tokens."},
	{"sasl.oauthbearer.sub.claim.name", NULL, "Only brokers validate tokens."},
	{"bearer.auth.cache.expiry.buffer.seconds", NULL,
	 "sasl.login.refresh.window.factor decides when a token is renewed."},
	{"bearer.auth.scope.claim.name", NULL, "Only the registry validates its tokens."},
	{"bearer.auth.sub.claim.name", NULL, "Only the registry validates its tokens."},
	{"latest.compatibility.strict", NULL, BY_REGISTRY},
	{"id.compatibility.strict", NULL, BY_REGISTRY},
	{"use.latest.with.metadata", "", "Choose the schema with use.latest.version or use.schema.id."},
	{"json.fail.invalid.schema", "false ",
	 "JSON is not validated by a schema that is not derived."},
	{"avro.remove.java.properties", NULL, JAVA_OBJECTS},
	{"avro.use.logical.type.converters", NULL, JAVA_OBJECTS},
	{"avro.reflection.allow.null", NULL, JAVA_OBJECTS},
	{"schema.reflection", NULL, JAVA_OBJECTS},
	{"json.oneof.for.nullables", NULL, JAVA_OBJECTS},
	{"json.write.dates.iso8601", "true ", "Dates in JSON are always written in ISO 8601."},
	{"skip.known.types", "true ", "Google's well-known types are never registered."},
	{"http.connect.timeout.ms", NULL, REGISTRY_WAITS},
	{"http.read.timeout.ms", NULL, REGISTRY_WAITS},
	{"max.retries", NULL, REGISTRY_WAITS},
	{"retries.wait.ms", NULL, REGISTRY_WAITS},
	{"retries.max.wait.ms", NULL, REGISTRY_WAITS},
	{"latest.cache.size", NULL, "The ids of all schemas are remembered."},
	{"max.schemas.per.subject", NULL, "The ids of all schemas are remembered."},
	{"api.version.*", NULL, VERSIONS},
	{"broker.version.fallback", NULL, VERSIONS},
	{"socket.nagle.disable", NULL, "Nagle's algorithm is always off."},
	{"socket.timeout.ms", NULL, "request.timeout.ms bounds every request."},
	{"topic.metadata.*", NULL, "metadata.max.age.ms decides when metadata is fetched again."},
	{"buffer.memory.allocation.strategy", NULL, ROUNDS},
	{"batch.num.messages", NULL, ROUNDS},
	{"queue.buffering.max.messages", NULL, ROUNDS},
	{"sticky.partitioning.linger.ms", NULL,
	 "Records without a key move on after batch.size bytes."},
	{"enable.gapless.guarantee", NULL, "A message that is refused is held, with the later ones."},
	{"delivery.report.only.error", NULL, LIBRDKAFKA},
	{"debug", NULL, LIBRDKAFKA},
	{"log_level", NULL, LIBRDKAFKA},
	{"log.connection.close", NULL, LIBRDKAFKA},
	{NULL},
};

SettingId
find_setting(const char *name)
{
	for (const SettingAlias *alias = setting_aliases; alias->name != NULL; alias++)
		if (strcmp(alias->name, name) == 0)
			return alias->id;
	return setting_by_name(name);
}

const IgnoredName *
find_ignored_name(const char *name)
{
	for (const IgnoredName *ignored = ignored_names; ignored->name != NULL; ignored++)
	{
		size_t length = strcspn(ignored->name, "*");

		if (strncmp(ignored->name, name, ignored->name[length] == '*' ? length : length + 1) == 0)
			return ignored;
	}
	return NULL;
}

void
check_ignored_setting(const IgnoredName *ignored, const char *name, const char *value)
{
	if (value == NULL || value[0] == '\0')
		return;
	if (ignored->allowed != NULL &&
		strstr(psprintf(" %s", ignored->allowed),
			   psprintf(" %s ", asc_tolower(value, strlen(value)))) == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("setting \"%s\" is not supported%s", name,
					   ignored->allowed[0] != '\0' ? " with this value" : ""),
				errdetail_internal("%s", ignored->reason), errhint("Remove the setting."));
	if (strstr(name, "store.type") != NULL && pg_strcasecmp(value, "JKS") == 0)
		ereport(NOTICE, errmsg("setting \"%s\" has no effect here", name),
				errdetail("A store that really is in the JKS format cannot be read."),
				errhint("Convert it: keytool -importkeystore -srckeystore STORE.jks -destkeystore "
						"STORE.p12 -deststoretype PKCS12"));
	else
		ereport(NOTICE, errmsg("setting \"%s\" has no effect here", name),
				errdetail_internal("%s", ignored->reason));
}

/* Lower is closer.  A name that is part of the other, as in producer.acks, comes after any typo. */
static int
distance(const char *typed, const char *name)
{
	int typed_length = (int) strlen(typed);
	int length = (int) strlen(name);
	int edits = varstr_levenshtein(typed, typed_length, name, length, 1, 1, 1, true);

	if (edits <= 1 + Min(typed_length, length) / 4)
		return edits;
	if (typed_length >= 4 && (strstr(typed, name) != NULL || strstr(name, typed) != NULL))
		return 100 + edits;
	return INT_MAX;
}

const char *
closest_setting_name(const char *name)
{
	char *typed = pnstrdup(name, 100);
	const char *closest = NULL;
	int least = INT_MAX;

	for (char *p = typed; *p != '\0'; p++)
		if (*p == '_' || *p == '-')
			*p = '.';
	for (size_t i = 0; i < SETTING_COUNT + lengthof(setting_aliases) - 1; i++)
	{
		const char *each =
			i < SETTING_COUNT ? setting_name(i) : setting_aliases[i - SETTING_COUNT].name;
		int each_distance = distance(typed, each);

		if (each_distance < least)
		{
			least = each_distance;
			closest = each;
		}
	}
	return closest;
}
