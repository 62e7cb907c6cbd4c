/* Finding and remembering the coordinators of groups and transactional ids. */
#include "kafka/client/internal.h"

struct KafkaCoordinator
{
	KafkaCoordinator *next;
	KafkaRoute route;
	char *key;
	int32_t broker_id;
};

static KafkaCoordinator **
find(const KafkaRequest *request)
{
	KafkaCoordinator **link = &request->client->coordinators;

	while (*link &&
		   ((*link)->route != request->type->route || strcmp((*link)->key, request->key) != 0))
		link = &(*link)->next;
	return link;
}

static void
drop(KafkaCoordinator **link)
{
	KafkaCoordinator *coordinator = *link;

	if (coordinator == NULL)
		return;
	*link = coordinator->next;
	host_free(coordinator->key);
	host_free(coordinator);
}

KafkaBroker *
kafka_coordinator_known(const KafkaRequest *request)
{
	KafkaCoordinator *coordinator = *find(request);

	return coordinator ? kafka_broker_by_id(request->client, coordinator->broker_id) : NULL;
}

void
kafka_coordinator_forget(const KafkaRequest *request)
{
	drop(find(request));
}

void
kafka_coordinators_forget(KafkaClient *client)
{
	while (client->coordinators)
		drop(&client->coordinators);
}

void
kafka_coordinator_write_lookup(KafkaRequest *request, WireWriter *writer)
{
	wire_put_string(writer, request->key);
	wire_put_int8(writer, request->type->route == KAFKA_TO_TRANSACTION_COORDINATOR);
	wire_put_end(writer);
}

int
kafka_coordinator_read_lookup(KafkaRequest *request, WireReader *reader)
{
	KafkaEndpoint endpoint;

	wire_get_throttle(reader);

	int error = wire_get_int16(reader);

	request->detail = wire_get_string(reader);
	kafka_read_endpoint(reader, &endpoint);
	if (reader->failed || error != KAFKA_NONE)
		return error;
	if (kafka_broker_learn(request->client, &endpoint) == NULL)
		return KAFKA_COORDINATOR_NOT_AVAILABLE;
	kafka_coordinator_forget(request);

	KafkaCoordinator *coordinator = host_alloc(sizeof(KafkaCoordinator));

	*coordinator = (KafkaCoordinator){request->client->coordinators, request->type->route,
									  host_strdup(request->key), endpoint.id};
	request->client->coordinators = coordinator;
	return KAFKA_NONE;
}
