#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "kafka/sasl/aws_signature.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

void
aws_add(AwsRequest *request, const char *name, const char *value)
{
	if (value && request->count < AWS_MAX_PARAMETERS)
		request->parameters[request->count++] = (AwsParameter){name, value};
}

static bool
is_unreserved(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
		   strchr("-._~", c);
}

char *
aws_query(const AwsRequest *request, Scratch *scratch)
{
	char *query = scratch_alloc(scratch, 0);

	for (int i = 0; i < request->count; i++)
		query = scratch_format(
			scratch, "%s%s%s=%s", query, i > 0 ? "&" : "", request->parameters[i].name,
			scratch_escape(scratch, request->parameters[i].value, "%", is_unreserved));
	return query;
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(((const AwsParameter *) a)->name, ((const AwsParameter *) b)->name);
}

static char *
sha256_hex(Scratch *scratch, const char *text)
{
	uint8_t digest[SHA256_DIGEST_LENGTH] = {0};

	SHA256((const uint8_t *) text, strlen(text), digest);
	return scratch_hex(scratch, digest, sizeof(digest));
}

/* Each text is signed with the signature of the one before. */
static char *
sign_in_turn(Scratch *scratch, const char *secret, const char *const *texts)
{
	Bytes key = bytes_of_string(scratch_format(scratch, "AWS4%s", secret));

	for (; *texts; texts++)
	{
		uint8_t *next = scratch_alloc(scratch, SHA256_DIGEST_LENGTH);

		if (!HMAC(EVP_sha256(), key.data, key.len, (const uint8_t *) *texts, strlen(*texts), next,
				  NULL))
			return NULL;
		key = (Bytes){(const char *) next, SHA256_DIGEST_LENGTH};
	}
	return scratch_hex(scratch, (const uint8_t *) key.data, SHA256_DIGEST_LENGTH);
}

bool
aws_sign(AwsRequest *request, const AwsKey *key, time_t now, Scratch *scratch)
{
	struct tm utc;
	char *moment = scratch_alloc(scratch, sizeof("YYYYMMDDThhmmssZ"));

	if (!gmtime_r(&now, &utc) ||
		!strftime(moment, sizeof("YYYYMMDDThhmmssZ"), "%Y%m%dT%H%M%SZ", &utc))
		return false;

	const char *day = scratch_format(scratch, "%.8s", moment);
	const char *scope =
		scratch_format(scratch, "%s/%s/%s/aws4_request", day, request->region, request->service);

	aws_add(request, "X-Amz-Algorithm", ALGORITHM);
	aws_add(request, "X-Amz-Credential", scratch_format(scratch, "%s/%s", key->id, scope));
	aws_add(request, "X-Amz-Date", moment);
	aws_add(request, "X-Amz-Expires", "900");
	aws_add(request, "X-Amz-Security-Token", key->session_token);
	aws_add(request, "X-Amz-SignedHeaders", "host");
	qsort(request->parameters, (size_t) request->count, sizeof(AwsParameter), compare_names);

	const char *canonical =
		scratch_format(scratch, "GET\n/\n%s\nhost:%s\n\nhost\n%s", aws_query(request, scratch),
					   request->host, sha256_hex(scratch, ""));
	const char *summary = scratch_format(scratch, ALGORITHM "\n%s\n%s\n%s", moment, scope,
										 sha256_hex(scratch, canonical));
	const char *texts[] = {day, request->region, request->service, "aws4_request", summary, NULL};
	const char *signature = sign_in_turn(scratch, key->secret, texts);

	aws_add(request, "X-Amz-Signature", signature);
	return signature != NULL;
}

char *
aws_region_of_host(const char *host, Scratch *scratch)
{
	const char *end = strstr(host, ".amazonaws.com");
	const char *start = end ? end : (end = strstr(host, ".api.aws"));

	while (start && start > host && start[-1] != '.')
		start--;
	return start == end ? NULL : scratch_format(scratch, "%.*s", (int) (end - start), start);
}
