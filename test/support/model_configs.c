/* DescribeConfigs, which tells only a topic's max.message.bytes. */
#include "support/model.h"

static void
put_size_limit(WireWriter *out, const ModelTopic *topic)
{
	char value[16];

	(void) snprintf(value, sizeof(value), "%d", topic->max_batch_size);
	wire_put_string(out, "max.message.bytes");
	wire_put_string(out, value);
	wire_put_raw(out, "\0\1\0", 3); /* ReadOnly, ConfigSource, IsSensitive */
	wire_put_count(out, 0);
	if (out->version >= 3)
	{
		wire_put_int8(out, 3);
		wire_put_string(out, NULL);
	}
	wire_put_end(out);
}

void
model_serve_configs(ModelExchange *exchange)
{
	WireReader *in = exchange->in;
	WireWriter *out = exchange->out;
	int count = wire_get_count(in, 1);

	wire_put_int32(out, exchange->fault.throttle_ms);
	wire_put_count(out, count);
	for (int i = 0; i < count; i++)
	{
		int type = (uint8_t) wire_get_int8(in);
		char *name = kafka_copy_string(wire_get_string(in));
		const ModelTopic *topic = model_find_topic(exchange->model, bytes_of_string(name));
		int error = model_answer(exchange, topic == NULL		 ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
										   : topic->hides_config ? KAFKA_TOPIC_AUTHORIZATION_FAILED
																 : KAFKA_NONE);
		bool is_described = topic && error == KAFKA_NONE;

		for (int keys = wire_get_count(in, 1); keys > 0; keys--)
			wire_get_string(in);
		wire_get_end(in);
		wire_put_int16(out, error);
		wire_put_string(out, NULL);
		wire_put_int8(out, type);
		wire_put_string(out, name);
		wire_put_count(out, is_described);
		if (is_described)
			put_size_limit(out, topic);
		wire_put_end(out);
		host_free(name);
	}
	wire_get_raw(in, 1 + (in->version >= 3));
	wire_put_end(out);
}
