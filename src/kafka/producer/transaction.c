/*
 * The steps of a transaction.
 *
 *		version 1: AddOffsetsToTxn, TxnOffsetCommit and AddPartitionsToTxn, Produce, EndTxn
 *		version 2: TxnOffsetCommit, Produce, EndTxn
 *
 * A request that went unanswered may still reach the broker, much later.  Under version 1 all
 * transactions share an epoch, so it could act on a later one; and under either, a late offset
 * could replace a corrected one.  Such a request is never repeated.  The round fails, and the next
 * epoch makes the straggler harmless.
 */
#include "kafka/producer/internal.h"

/* Later versions of TxnOffsetCommit and EndTxn tell the broker that we follow KIP-890. */
#define LAST_V1_REQUEST_VERSION 4

#define OFFSET_HEAD_START_US (5 * US_PER_MS)

static void
start(KafkaProducer *producer, const KafkaRequestType *type)
{
	KafkaTransaction *transaction = &producer->transaction;
	bool is_offset = type == &kafka_commit_offset_request;
	KafkaRequest *request = is_offset ? &transaction->offset_request : &transaction->control;

	*request = (KafkaRequest){.type = type, .owner = producer};
	if (type != &kafka_init_idempotent_request)
		request->key =
			is_offset ? producer->config.offset_group : producer->config.transactional_id;
	if (producer->state != KAFKA_PRODUCER_STARTING)
		request->never_resend = is_offset || transaction->version == 1;
	if (is_offset)
		request->final_error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (is_offset || type == &kafka_end_transaction_request)
	{
		if (transaction->version == 1)
			request->max_version = LAST_V1_REQUEST_VERSION;
		else
			request->min_version = LAST_V1_REQUEST_VERSION + 1;
	}
	kafka_request_start(producer->client, request);
}

void
kafka_transaction_obtain_id(KafkaProducer *producer)
{
	start(producer, producer->config.guarantee == KAFKA_EXACTLY_ONCE
						? &kafka_init_transactional_request
						: &kafka_init_idempotent_request);
}

void
kafka_transaction_set_offset(KafkaProducer *producer, int64_t offset, const char *metadata)
{
	KafkaTransaction *transaction = &producer->transaction;

	metadata = metadata ? metadata : "";
	if (transaction->version == 0 || (transaction->metadata && transaction->offset == offset &&
									  strcmp(transaction->metadata, metadata) == 0))
		return;
	host_free(transaction->metadata);
	transaction->metadata = host_strdup(metadata);
	transaction->offset = offset;
	transaction->offset_unsent = true;
}

/*
 * Under version 2 a Produce that finds the last transaction unfinished sleeps 20 ms in the broker.
 * The offset goes first because it is refused at once instead, and we retry it far sooner.  Far
 * from the broker, its answer would take as long as that sleep, so there it only gets a head start.
 */
bool
kafka_transaction_admits(const KafkaProducer *producer, const KafkaPartition *partition,
						 const KafkaConnection *connection)
{
	const KafkaTransaction *transaction = &producer->transaction;

	if (producer->markers.defers_records)
		return false;
	if (transaction->version == 1)
		return partition->in_transaction;
	if (transaction->version == 0 || transaction->offset_accepted)
		return true;
	return connection && connection->round_trip_us >= 2 * OFFSET_HEAD_START_US &&
		   kafka_is_due(producer->client, producer->began_at + OFFSET_HEAD_START_US);
}

void
kafka_transaction_reset(KafkaProducer *producer)
{
	KafkaTransaction *transaction = &producer->transaction;

	kafka_request_cancel(&transaction->control);
	kafka_request_cancel(&transaction->offset_request);
	host_free(transaction->metadata);
	transaction->metadata = NULL;
	transaction->offset_unsent = transaction->offset_accepted = transaction->group_added = false;
	transaction->partitions_added = transaction->partitions_adding = 0;
}

static void
fail(KafkaProducer *producer, const KafkaRequest *request)
{
	char text[KAFKA_TEXT_SIZE];

	if (request->error == KAFKA_NETWORK_EXCEPTION)
		kafka_format(text, "%s went unanswered: %s", kafka_apis[request->type->api].name,
					 request->message);
	else if (request->type == &kafka_commit_offset_request &&
			 (request->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION ||
			  request->error == KAFKA_TOPIC_AUTHORIZATION_FAILED))
		kafka_format(text, "%s, about topic \"%s\"", request->message,
					 producer->config.offset_topic);
	else if (request->error == KAFKA_UNSUPPORTED_VERSION)
		kafka_format(text, "%s, which this delivery.guarantee needs", request->message);
	else
		kafka_format(text, "%s", request->message);
	kafka_producer_fail_with(producer, request->error, text);
}

static void
collect(KafkaProducer *producer, KafkaRequest *request)
{
	KafkaTransaction *transaction = &producer->transaction;

	if (request->state != KAFKA_REQUEST_DONE)
		return;
	kafka_request_cancel(request);
	if (request->error != KAFKA_NONE)
		fail(producer, request);
	else if (request->type == &kafka_commit_offset_request)
	{
		transaction->offset_accepted = true;
		kafka_watch_completed(producer);
	}
	else if (request->type == &kafka_add_offsets_request)
	{
		transaction->group_added = true;
		kafka_watch_completed(producer);
	}
	else if (request->type == &kafka_add_partitions_request)
		while (transaction->partitions_added < transaction->partitions_adding)
			producer->partitions[transaction->partitions_added++]->in_transaction = true;
	else if (request->type == &kafka_end_transaction_request)
		kafka_producer_finish_round(producer);
	else
	{
		producer->state = KAFKA_PRODUCER_READY;
		kafka_watch_completed(producer);
	}
}

static void
add_partitions(KafkaProducer *producer)
{
	KafkaTransaction *transaction = &producer->transaction;
	bool all_admitted = true;

	for (int i = transaction->partitions_added; i < producer->partition_count; i++)
		all_admitted &= kafka_watch_admits(producer->partitions[i]);
	if (!all_admitted)
		return;
	transaction->partitions_adding = producer->partition_count;
	start(producer, &kafka_add_partitions_request);
}

static void
start_next_steps(KafkaProducer *producer)
{
	KafkaTransaction *transaction = &producer->transaction;
	bool is_v1 = transaction->version == 1;

	if (transaction->offset_unsent && transaction->offset_request.state == KAFKA_REQUEST_IDLE &&
		(transaction->group_added || !is_v1))
		start(producer, &kafka_commit_offset_request);
	if (transaction->control.state != KAFKA_REQUEST_IDLE)
		return;
	if (is_v1 && !transaction->group_added)
		start(producer, &kafka_add_offsets_request);
	else if (is_v1 && transaction->partitions_added < producer->partition_count)
		add_partitions(producer);
	else if (producer->state == KAFKA_PRODUCER_COMMITTING && producer->queued == 0 &&
			 transaction->offset_request.state == KAFKA_REQUEST_IDLE)
	{
		if (transaction->version == 0)
			kafka_producer_finish_round(producer);
		else
		{
			kafka_watch_round_ending(producer);
			start(producer, &kafka_end_transaction_request);
		}
	}
}

void
kafka_transaction_poll(KafkaProducer *producer)
{
	collect(producer, &producer->transaction.offset_request);
	collect(producer, &producer->transaction.control);
	if (producer->state == KAFKA_PRODUCER_IN_ROUND || producer->state == KAFKA_PRODUCER_COMMITTING)
		start_next_steps(producer);
}
