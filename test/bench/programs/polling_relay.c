/*
 * polling_relay DSN SETTING...
 *
 * The usual hand-written relay, done well: it deletes a batch of rows, publishes them, and commits
 * once Kafka has them all.  At least once, so its commits need not wait for the disk.
 */
#include <unistd.h>

#include <libpq-fe.h>

#include "client.h"

#define TAKE_BATCH                                                                                 \
	"DELETE FROM outbox WHERE seq = ANY (ARRAY("                                                   \
	"SELECT seq FROM outbox ORDER BY seq LIMIT 10000 FOR UPDATE SKIP LOCKED))"                     \
	"RETURNING topic, key, value, id"

static PGresult *
checked(PGresult *result)
{
	if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
		fail("PostgreSQL", PQresultErrorMessage(result));
	return result;
}

/* Handles are kept for good, and the last one is remembered. */
static rd_kafka_topic_t *
topic_named(rd_kafka_t *producer, const char *name)
{
	static rd_kafka_topic_t *last;

	if (last == NULL || strcmp(rd_kafka_topic_name(last), name) != 0)
		last = rd_kafka_topic_new(producer, name, NULL);
	return last;
}

int
main(int argc, char **argv)
{
	PGconn *database = PQconnectdb(argv[1]);
	rd_kafka_t *producer = open_client(RD_KAFKA_PRODUCER, argv + 2);

	PQclear(checked(PQexec(database, "SET synchronous_commit = off; SET jit = off;"
									 "SET enable_seqscan = off; SET enable_bitmapscan = off;"
									 "SET plan_cache_mode = force_generic_plan")));
	PQclear(checked(PQprepare(database, "take", TAKE_BATCH, 0, NULL)));
	PQclear(checked(PQexec(database, "BEGIN")));
	for (;;)
	{
		PGresult *rows = checked(PQexecPrepared(database, "take", 0, NULL, NULL, NULL, 0));

		for (int i = 0; i < PQntuples(rows); i++)
			produce(producer, topic_named(producer, PQgetvalue(rows, i, 0)), PQgetvalue(rows, i, 1),
					PQgetlength(rows, i, 1), PQgetvalue(rows, i, 2), PQgetlength(rows, i, 2),
					PQgetvalue(rows, i, 3));
		if (PQntuples(rows) == 0)
			usleep(1000);
		else
		{
			rd_kafka_flush(producer, -1);
			PQclear(checked(PQexec(database, "COMMIT AND CHAIN")));
		}
		PQclear(rows);
	}
}
