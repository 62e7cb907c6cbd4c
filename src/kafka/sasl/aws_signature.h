/* AWS Signature Version 4, for a GET of "/" that carries everything in its query. */
#ifndef KAFKA_SASL_AWS_SIGNATURE_H
#define KAFKA_SASL_AWS_SIGNATURE_H

#include "kafka/sasl/sasl.h"
#include "kafka/sasl/scratch.h"

#define AWS_MAX_PARAMETERS 16
#define AWS_NO_REGION "the broker's name holds no AWS region; set aws.region"

typedef struct AwsParameter
{
	const char *name;
	const char *value;
} AwsParameter;

typedef struct AwsRequest
{
	const char *host;
	const char *service;
	const char *region;
	int count;
	AwsParameter parameters[AWS_MAX_PARAMETERS];
} AwsRequest;

/* Does nothing without a value. */
extern void aws_add(AwsRequest *request, const char *name, const char *value);

/* Adds up to seven parameters, which make the request valid for fifteen minutes. */
extern bool aws_sign(AwsRequest *request, const AwsKey *key, time_t now, Scratch *scratch);
extern char *aws_query(const AwsRequest *request, Scratch *scratch);

/* The region in the name of an MSK broker, or NULL. */
extern char *aws_region_of_host(const char *host, Scratch *scratch);

#endif
