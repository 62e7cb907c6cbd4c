def test_first(db, kafka, topic):
    id = db.value("SELECT kafka_send(%s, 42, jsonb_build_object('state','new'))", [topic])
    print(db.sql("SELECT * FROM kproducer.wait(%s, '10 s')", [id]))
    db.sql("SELECT count(kafka_send(%s, i, repeat('x', i %% 20000))) FROM generate_series(1, 3000) i", [topic])
    db.flush(10)
    print(db.sql("SELECT * FROM kproducer.status"), db.sql("SELECT state, count(*), max(kafka_offset) FROM kproducer.outbox GROUP BY 1"))
    assert len(kafka.read(topic, 3001)) == 3001
