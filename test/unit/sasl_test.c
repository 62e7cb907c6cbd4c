/* What a real broker never sends, and so the integration tests cannot show. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "kafka/sasl/aws_signature.h"

/* The peer's random bytes are all zero. */
#define NONCE "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
#define SERVER_FIRST "r=" NONCE "broker,s=c2FsdA==,i=4096"

/* Computed with Python's hashlib and hmac. */
#define PROOF "xODXJYdV9NWKZZHXab31dYcTpn7JUI4yxq6Kblls31Y="
#define SERVER_SIGNATURE "3mfogQkbC2cpOd8+LGHzZ5QiJnVncbNfbmao3+yJpCI="

static const SaslPeer peer = {.host = "broker", .user_agent = "test"};

static void
assert_mentions(Bytes text, const char *part)
{
	if (strstr(text.data, part) == NULL)
		fail_msg("\"%s\" does not mention \"%s\"", text.data, part);
}

static SaslExchange *
begin_scram(void)
{
	SaslCredentials credentials = {.user = "a=b,c", .password = "secret"};
	SaslExchange *exchange;
	Bytes response;

	assert_int_equal(sasl_begin(&exchange, &sasl_scram_sha_256, &credentials, &peer, &response),
					 KAFKA_SASL_SEND);
	assert_string_equal(response.data, "n,,n=a=3Db=2Cc,r=" NONCE);
	return exchange;
}

static void
scram_refuses_bad_challenges(void **state)
{
	static const char *const cases[][2] = {
		{"", "malformed"},
		{"m=must,r=" NONCE "x,s=c2FsdA==,i=4096", "malformed"},
		{"r=" NONCE "x,s=!!!!,i=4096", "malformed"},
		{"r=" NONCE "x,s=,i=4096", "malformed"},
		{"r=" NONCE "x,s=c2FsdA==,i=-4096", "malformed"},
		{"r=other,s=c2FsdA==,i=4096", "nonce"},
		{"r=" NONCE "x,s=c2FsdA==,i=1", "1 SCRAM iterations"},
		{"r=" NONCE "x,s=c2FsdA==,i=99999999999999999999999", "SCRAM iterations"},
		{"e=unknown-\377user", "unknown-?user"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
	{
		SaslExchange *exchange = begin_scram();
		Bytes response;

		assert_int_equal(sasl_step(exchange, bytes_of_string(cases[i][0]), &response),
						 KAFKA_SASL_FAILED);
		assert_mentions(response, cases[i][1]);
		sasl_end(exchange);
	}
}

static KafkaSaslStep
finish_scram(const char *server_final)
{
	SaslExchange *exchange = begin_scram();
	Bytes response;

	assert_int_equal(sasl_step(exchange, bytes_of_string(SERVER_FIRST), &response),
					 KAFKA_SASL_SEND);
	assert_string_equal(response.data, "c=biws,r=" NONCE "broker,p=" PROOF);

	KafkaSaslStep step = sasl_step(exchange, bytes_of_string(server_final), &response);

	sasl_end(exchange);
	return step;
}

static void
scram_demands_the_brokers_proof(void **state)
{
	assert_int_equal(finish_scram("v=" SERVER_SIGNATURE), KAFKA_SASL_DONE);
	assert_int_equal(finish_scram("v=" PROOF), KAFKA_SASL_FAILED);
	assert_int_equal(finish_scram("v="), KAFKA_SASL_FAILED);
	assert_int_equal(finish_scram(""), KAFKA_SASL_FAILED);
}

static void
assert_oauthbearer(const char *token, const char *extensions, KafkaSaslStep step, const char *part)
{
	SaslCredentials credentials = {.token = token, .extensions = extensions};
	SaslExchange *exchange;
	Bytes response;

	assert_int_equal(sasl_begin(&exchange, &sasl_oauthbearer, &credentials, &peer, &response),
					 step);
	assert_mentions(response, part);
	sasl_end(exchange);
}

static void
oauthbearer_keeps_its_fields_apart(void **state)
{
	assert_oauthbearer("t", NULL, KAFKA_SASL_SEND, "n,,\1auth=Bearer t\1\1");
	assert_oauthbearer("t", " one = 1 , two=a=b,", KAFKA_SASL_SEND, " t\1one=1\1two=a=b\1\1");
	assert_oauthbearer("t\1x=y", NULL, KAFKA_SASL_FAILED, "token");
	assert_oauthbearer("t", "x=\1y=z", KAFKA_SASL_FAILED, "extensions");
	assert_oauthbearer("t", "auth=other", KAFKA_SASL_FAILED, "extensions");
	assert_oauthbearer("t", "lonely", KAFKA_SASL_FAILED, "extensions");
}

static void
region_is_read_from_msk_names(void **state)
{
	Scratch scratch = {0};

	assert_string_equal(aws_region_of_host("b-1.a.b.c2.kafka.eu-west-1.amazonaws.com", &scratch),
						"eu-west-1");
	assert_string_equal(
		aws_region_of_host("boot-a.c1.kafka-serverless.us-east-2.amazonaws.com", &scratch),
		"us-east-2");
	assert_string_equal(aws_region_of_host("b-1.a.kafka.cn-north-1.amazonaws.com.cn", &scratch),
						"cn-north-1");
	assert_null(aws_region_of_host("localhost", &scratch));
	assert_null(aws_region_of_host(".amazonaws.com", &scratch));
	scratch_free(&scratch);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scram_refuses_bad_challenges),
		cmocka_unit_test(scram_demands_the_brokers_proof),
		cmocka_unit_test(oauthbearer_keeps_its_fields_apart),
		cmocka_unit_test(region_is_read_from_msk_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
