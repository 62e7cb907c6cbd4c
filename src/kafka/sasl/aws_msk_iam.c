/* Amazon MSK's IAM login: a signed request to connect, sent as JSON. */
#include "kafka/sasl/aws_signature.h"
#include "kafka/sasl/method.h"

static bool
fits_in_json(char c)
{
	return c >= ' ' && c <= '~' && c != '"' && c != '\\';
}

static KafkaSaslStep
iam_begin(SaslExchange *exchange, const SaslCredentials *credentials, const SaslPeer *peer)
{
	Scratch *scratch = &exchange->scratch;
	AwsRequest request = {
		.host = peer->host, .service = "kafka-cluster", .region = credentials->aws_region};
	const char *json = "{\"version\":\"2020_10_22\"";

	if (request.region == NULL &&
		(request.region = aws_region_of_host(peer->host, scratch)) == NULL)
		return sasl_fail(exchange, AWS_NO_REGION);
	aws_add(&request, "Action", "kafka-cluster:Connect");
	if (!aws_sign(&request, &credentials->aws_key, peer->now, scratch))
		return sasl_fail(exchange, "could not compute the AWS signature");
	aws_add(&request, "host", peer->host);
	aws_add(&request, "user-agent", peer->user_agent);
	for (int i = 0; i < request.count; i++)
	{
		char *name = scratch_format(scratch, "%s", request.parameters[i].name);

		for (char *c = name; *c; c++)
			*c = (char) (*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
		json = scratch_format(
			scratch, "%s,\"%s\":\"%s\"", json, name,
			scratch_escape(scratch, request.parameters[i].value, "\\u00", fits_in_json));
	}
	return sasl_send(exchange, scratch_format(scratch, "%s}", json));
}

const SaslMethod sasl_aws_msk_iam = {"AWS_MSK_IAM", iam_begin, NULL};
