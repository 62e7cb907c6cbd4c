/* The connections of the modelled cluster.  A request outlives the client that sent it. */
#include "support/model.h"

#define CHOPPY_BYTES 300

typedef struct Frame
{
	struct Frame *next;
	int64_t due_at;
	ModelFault fault;
	WireWriter bytes;
	size_t taken;
} Frame;

struct ModelLink
{
	ModelLink *next;
	Model *model;
	int broker;
	bool refused;
	bool closed; /* by the client */
	bool reset;
	bool silent;
	bool clogged;	  /* the last write was refused */
	int64_t ready_at; /* when to tell the client of a change other than a response */
	WireWriter partial;
	Frame *requests;
	Frame *responses;
};

static void
push(Frame **queue, Frame *frame)
{
	for (; *queue; queue = &(*queue)->next)
		frame->due_at = max64(frame->due_at, (*queue)->due_at);
	*queue = frame;
}

static void
pop(Frame **queue)
{
	Frame *frame = *queue;

	*queue = frame->next;
	wire_writer_free(&frame->bytes);
	host_free(frame);
}

static int64_t
after_latency(Model *model)
{
	return model->now + model->latency_us / 2 + model_random(model, model->latency_us + 1);
}

static void
cut(ModelLink *link, bool silently)
{
	if (silently)
		link->silent = true;
	else if (!link->silent && !link->reset)
	{
		link->reset = true;
		link->ready_at = after_latency(link->model);
	}
	while (link->responses)
		pop(&link->responses);
}

static void *
link_open(void *context, const char *host, int port)
{
	Model *model = context;
	ModelLink *link = host_alloc(sizeof(ModelLink));
	int broker = port - MODEL_FIRST_PORT;

	*link =
		(ModelLink){.next = model->links,
					.model = model,
					.broker = broker,
					.refused = broker < 0 || broker >= model->broker_count || model->down[broker],
					.ready_at = after_latency(model)};
	model->links = link;
	return link;
}

static int
link_connect(void *stream)
{
	ModelLink *link = stream;

	if (link->model->now < link->ready_at)
		return KAFKA_IO_AGAIN;
	link->ready_at = KAFKA_NEVER;
	return link->refused || link->reset ? KAFKA_IO_FAILED : 1;
}

static KafkaApi
api_of(const Frame *frame)
{
	WireReader header = {.at = frame->bytes.data, .end = frame->bytes.data + frame->bytes.len};
	int key = wire_get_int16(&header);

	for (int api = 0; api < KAFKA_API_COUNT; api++)
		if (kafka_apis[api].key == key)
			return api;
	model_violation("unknown API key");
}

static void
accept_request(ModelLink *link, Bytes request)
{
	Model *model = link->model;
	Frame *frame = host_alloc_zero(sizeof(Frame));
	int in_flight = 1;

	wire_put_raw(&frame->bytes, request.data, (size_t) request.len);
	if (model->fault)
		model->fault(model->context, api_of(frame), link->broker, &frame->fault);
	frame->due_at = after_latency(model) + frame->fault.delay_us;
	for (Frame *other = link->requests; other; other = other->next)
		in_flight++;
	for (Frame *other = link->responses; other; other = other->next)
		in_flight++;
	model->requests[api_of(frame)]++;
	model->largest_request = (int) max64(model->largest_request, request.len);
	model->most_in_flight = (int) max64(model->most_in_flight, in_flight);
	if (frame->fault.lose_request || (frame->fault.lose_response && frame->fault.delay_us > 0))
		cut(link, frame->fault.silently);
	if (frame->fault.lose_request)
		pop(&frame);
	else
		push(&link->requests, frame);
}

static void
accept_complete_requests(ModelLink *link)
{
	WireWriter *partial = &link->partial;

	while (!link->silent && !link->reset)
	{
		WireReader reader = {.at = partial->data, .end = partial->data + partial->len};
		Bytes request = wire_get_raw(&reader, wire_get_int32(&reader));

		if (reader.failed)
			return;
		accept_request(link, request);
		partial->len = (size_t) (reader.end - reader.at);
		memmove(partial->data, reader.at, partial->len);
	}
}

static ssize_t
link_write(void *stream, const struct iovec *parts, int count)
{
	ModelLink *link = stream;
	Model *model = link->model;
	int64_t room = model->choppy ? 1 + model_random(model, 8 * CHOPPY_BYTES) : INT32_MAX;
	int64_t taken = 0;

	if (link->reset)
		return model->now < link->ready_at ? KAFKA_IO_AGAIN : KAFKA_IO_FAILED;
	link->clogged = model->choppy && !link->clogged && model_random(model, 4) == 0;
	link->ready_at = link->clogged ? after_latency(model) : KAFKA_NEVER;
	if (link->clogged)
		return KAFKA_IO_AGAIN;
	for (int i = 0; i < count && taken < room; i++)
	{
		int64_t len = min64((int64_t) parts[i].iov_len, room - taken);

		wire_put_raw(&link->partial, parts[i].iov_base, (size_t) len);
		taken += len;
	}
	accept_complete_requests(link);
	return taken;
}

static ssize_t
link_read(void *stream, void *buffer, size_t size)
{
	ModelLink *link = stream;
	Model *model = link->model;
	Frame *frame = link->responses;

	if (link->reset)
		return model->now < link->ready_at ? KAFKA_IO_AGAIN : KAFKA_IO_FAILED;
	if (frame == NULL || frame->due_at > model->now)
		return KAFKA_IO_AGAIN;
	size = (size_t) min64((int64_t) size, (int64_t) (frame->bytes.len - frame->taken));
	if (model->choppy)
		size = (size_t) min64((int64_t) size, 1 + model_random(model, CHOPPY_BYTES));
	memcpy(buffer, frame->bytes.data + frame->taken, size);
	frame->taken += size;
	if (frame->taken == frame->bytes.len)
		pop(&link->responses);
	return (ssize_t) size;
}

static const char *
link_error(void *stream)
{
	return ((ModelLink *) stream)->refused ? "connection refused" : "connection reset";
}

static void
link_close(void *stream)
{
	((ModelLink *) stream)->closed = true;
	cut(stream, true);
}

KafkaTransport
model_transport(Model *model)
{
	return (KafkaTransport){model,	   link_open,  link_connect, link_write,
							link_read, link_error, link_close};
}

KafkaClientConfig
model_client_config(const Model *model)
{
	return (KafkaClientConfig){
		.bootstrap_servers = model->broker_count == 1 ? "model:9000" : "model:9000, model:9001",
		.client_id = "test",
		.software_version = "1",
		.rebootstrap = true,
		.rebootstrap_trigger_ms = 300000,
		.metadata_max_age_ms = 300000,
		.metadata_max_idle_ms = 300000,
		.request_timeout_ms = 10000,
		.retry_backoff_ms = 20,
		.retry_backoff_max_ms = 500,
		.reconnect_backoff_ms = 50,
		.reconnect_backoff_max_ms = 500,
		.connection_setup_timeout_ms = 10000,
		.connection_setup_timeout_max_ms = 30000,
		.connections_max_idle_ms = 540000,
		.max_in_flight = 5,
		.random_seed = model->random_state};
}

static void
serve(ModelLink *link, const Frame *request)
{
	Model *model = link->model;
	Frame *response = host_alloc_zero(sizeof(Frame));
	KafkaApi api = api_of(request);
	WireReader in = {.at = request->bytes.data + 2,
					 .end = request->bytes.data + request->bytes.len};
	WireWriter *out = &response->bytes;
	ModelExchange exchange = {model, link->broker, request->fault, &in, out};

	out->version = in.version = wire_get_int16(&in);
	wire_put_int32(out, 0);
	wire_put_int32(out, wire_get_int32(&in));
	wire_get_string(&in);
	out->flexible = in.flexible = in.version >= kafka_apis[api].first_flexible;
	wire_get_end(&in);
	if (api != KAFKA_API_VERSIONS)
		wire_put_end(out);
	model_serve(&exchange, api);
	wire_get_end(&in);
	if (in.failed || in.at != in.end)
		model_violation("malformed request");
	wire_store(out->data, (int64_t) out->len - 4, 4);
	if (model->tamper)
		model->tamper(model->context, out);
	if (request->fault.lose_response || (exchange.unanswered && exchange.failed))
		cut(link, request->fault.silently);
	response->due_at = after_latency(model);
	if (exchange.unanswered || link->silent || link->reset || out->len == 0)
		pop(&response);
	else
		push(&link->responses, response);
}

int64_t
model_next_event(const Model *model)
{
	int64_t next = model->transaction.due_at;

	for (const ModelLink *link = model->links; link; link = link->next)
	{
		if (link->requests && !model->frozen[link->broker])
			next = min64(next, link->requests->due_at);
		if (link->responses && link->responses->due_at > model->now)
			next = min64(next, link->responses->due_at);
		if (!link->closed && link->ready_at > model->now)
			next = min64(next, link->ready_at);
	}
	return max64(next, model->now);
}

static void
free_link(ModelLink **place)
{
	ModelLink *link = *place;

	*place = link->next;
	while (link->requests)
		pop(&link->requests);
	while (link->responses)
		pop(&link->responses);
	wire_writer_free(&link->partial);
	host_free(link);
}

void
model_advance(Model *model, int64_t now)
{
	model->now = now;
	model_advance_transaction(model);
	for (ModelLink **place = &model->links; *place;)
	{
		ModelLink *link = *place;

		while (link->requests && link->requests->due_at <= now && !model->frozen[link->broker])
		{
			if (!model->down[link->broker])
				serve(link, link->requests);
			pop(&link->requests);
		}
		if (link->closed && link->requests == NULL)
			free_link(place);
		else
			place = &link->next;
	}
}

void
model_cut_connections(Model *model, int broker, bool silently)
{
	for (ModelLink *link = model->links; link; link = link->next)
		if (link->broker == broker)
			cut(link, silently);
}

int
model_open_connections(const Model *model)
{
	int count = 0;

	for (const ModelLink *link = model->links; link; link = link->next)
		count += !link->closed;
	return count;
}

bool
model_has_stragglers(const Model *model)
{
	for (const ModelLink *link = model->links; link; link = link->next)
		if (link->closed && link->requests)
			return true;
	return false;
}

void
model_free_links(Model *model)
{
	while (model->links)
		free_link(&model->links);
}
