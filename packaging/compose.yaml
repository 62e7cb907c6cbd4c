# A first try: a stock PostgreSQL with the SQL edition, a gateway and Kafka.  From this folder:
#
#   docker compose up -d --wait
#   docker compose exec database psql -U postgres -c "SELECT kafka_send('orders', 42, 'new')"
#   docker compose exec kafka /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:9092 \
#       --topic orders --from-beginning --isolation-level read_committed
name: kproducer
services:
  database:
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: only-for-a-try
    volumes:
      - ../sql/portable/kproducer.sql:/docker-entrypoint-initdb.d/kproducer.sql:ro
    # While the image runs that file, the server listens only on its socket.
    healthcheck:
      test: [CMD, pg_isready, -q, -h, localhost]
      interval: 2s
      retries: 30

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  gateway:
    build:
      context: ..
      dockerfile: packaging/Dockerfile
      target: gateway
    environment:
      KAFKA_BOOTSTRAP_SERVERS: kafka:9092
      DATABASE_URL: postgresql://postgres:only-for-a-try@database/postgres
    volumes:
      - ./gateway.properties:/etc/kproducer/gateway.properties:ro
      - gateway:/var/lib/postgresql
    depends_on: [database, kafka]

volumes:
  gateway:
