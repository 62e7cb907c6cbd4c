/* A producer's settings, in the form that the publisher takes. */
#include "postgres.h"

#include <sys/stat.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/timestamp.h"

#include "outbox/ring.h"
#include "connect/publisher_options.h"

/*
 * Large enough that committing is a small part of a round, and small enough to repeat.  Tests reach
 * a lower limit sooner.
 */
#ifdef KPRODUCER_TESTING
#define ROUND_BYTES ((int64) 64 * 1024 * 1024)
#else
#define ROUND_BYTES ((int64) 256 * 1024 * 1024)
#endif

/*
 * The name that this server puts in the lease: a hash of the boot, the data directory and the
 * database.  Only one server at a time can run in a directory, so a lease with this name is our
 * own. If the boot id cannot be read, a restart looks like another server, and waits for the lease.
 */
static char *
server_name(int producer)
{
	char boot[64];
	struct stat directory;
	FILE *file = AllocateFile("/proc/sys/kernel/random/boot_id", "r");

	if (file == NULL || fgets(boot, sizeof(boot), file) == NULL)
		snprintf(boot, sizeof(boot), INT64_FORMAT, PgStartTime);
	if (file)
		FreeFile(file);
	if (stat(DataDir, &directory) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not stat directory \"%s\": %m", DataDir));

	char *facts =
		psprintf("%s " UINT64_FORMAT " " UINT64_FORMAT " %u %u", boot, (uint64) directory.st_dev,
				 (uint64) directory.st_ino, MyDatabaseId, ring_identity(producer));

	return psprintf(UINT64_FORMAT,
					hash_bytes_extended((unsigned char *) facts, (int) strlen(facts), 0));
}

LeaseConfig
lease_options(const Producer *producer)
{
	return (LeaseConfig){.group = producer_lease_group(producer),
						 .topic = pstrdup(setting_text(producer->settings, SETTING_CURSOR_TOPIC)),
						 .server = server_name(producer->number),
						 .optional = setting_enum(producer->settings, SETTING_DELIVERY_GUARANTEE) !=
									 KAFKA_EXACTLY_ONCE};
}

/* A silent partition must be set aside before the broker aborts the transaction that waits for it.
 */
static int32
delivery_timeout_ms(const Settings *settings)
{
	int64 timeout_ms = setting_int(settings, SETTING_DELIVERY_TIMEOUT_MS);

	if (setting_enum(settings, SETTING_DELIVERY_GUARANTEE) != KAFKA_EXACTLY_ONCE)
		return (int32) timeout_ms;
	return (int32) Min(timeout_ms, setting_int(settings, SETTING_TRANSACTION_TIMEOUT_MS) * 2 / 3);
}

PublisherConfig
publisher_options(const Producer *producer)
{
	const Settings *settings = producer->settings;
	LeaseConfig lease = lease_options(producer);

	return (PublisherConfig){
		.producer = {.guarantee = setting_enum(settings, SETTING_DELIVERY_GUARANTEE),
					 .acks = (int16) setting_int(settings, SETTING_ACKS),
					 .transactional_id = producer_transactional_id(producer),
					 .offset_group = producer_cursor_group(producer),
					 .offset_topic = lease.topic,
					 .transaction_timeout_ms =
						 (int32) setting_int(settings, SETTING_TRANSACTION_TIMEOUT_MS),
					 .delivery_timeout_ms = delivery_timeout_ms(settings),
					 .retries = (int32) setting_int(settings, SETTING_RETRIES),
					 .max_request_size = (int32) setting_int(settings, SETTING_MAX_REQUEST_SIZE),
					 .buffer_memory = setting_int(settings, SETTING_BUFFER_MEMORY)},
		.lease = lease,
		.linger_ms = (int32) setting_int(settings, SETTING_LINGER_MS),
		.round_bytes = ROUND_BYTES};
}

KafkaTopicConfig
topic_options(const Settings *settings)
{
	const char *configs = setting_text(settings, SETTING_TOPIC_CREATION_CONFIG);
	KafkaNewTopic creation = {
		(int32) setting_int(settings, SETTING_TOPIC_CREATION_PARTITIONS),
		(int16) setting_int(settings, SETTING_TOPIC_CREATION_REPLICATION_FACTOR), configs};

	if (configs == NULL && settings_create_topics(settings))
		creation.configs = "";
	return (KafkaTopicConfig){
		.creation = creation,
		.batch_size = (int32) setting_int(settings, SETTING_BATCH_SIZE),
		.codec = setting_enum(settings, SETTING_COMPRESSION_TYPE),
		.compression_level = settings_compression_level(settings),
		.partitioner = setting_enum(settings, SETTING_PARTITIONER),
		.ignore_keys = setting_bool(settings, SETTING_PARTITIONER_IGNORE_KEYS),
		.adaptive_partitioning =
			setting_bool(settings, SETTING_PARTITIONER_ADAPTIVE_PARTITIONING_ENABLE),
		.availability_timeout_ms =
			(int32) setting_int(settings, SETTING_PARTITIONER_AVAILABILITY_TIMEOUT_MS)};
}
