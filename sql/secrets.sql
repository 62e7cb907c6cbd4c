CREATE EXTENSION kproducer;
-- Nothing is committed, so no relay tries these addresses.
\set ON_ERROR_ROLLBACK on
BEGIN;
CREATE ROLE regress_admin IN ROLE kproducer_admin;
\pset format unaligned
\pset tuples_only on
SET ROLE regress_admin;

SELECT kproducer.configure($$
bootstrap.servers=localhost:1
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="app" password="hunter2";
schema.registry.url=https://localhost:2
basic.auth.user.info=app:hunter2
$$);

-- Secrets cannot be read back.
SELECT name, value FROM kproducer.settings WHERE name ~ '^(sasl.(jaas|user|pass)|basic.auth.user)';
SELECT count(*) FROM kproducer.settings s WHERE s::text LIKE '%hunter2%';
SELECT name, value FROM kproducer.stored_settings ORDER BY name;
SELECT srvname, usename, umoptions FROM pg_user_mappings;

-- Nor do errors quote them.
SELECT kproducer.configure('sasl.jaas.config=PlainLoginModule required username="a" password="hunter2"');
SELECT kproducer.configure('sasl.jaas.config=PlainLoginModule required password="hunter2;');
SELECT kproducer.configure('sasl.jaas.config=PlainLoginModule required password="a"hunter2="b";');
SELECT kproducer.configure('sasl.jaas.config=PlainLoginModule password="hunter2";');
SELECT kproducer.configure('sasl.jaas.config=com.example.OwnLoginModule required;');
SELECT kproducer.configure(E'ssl.key.pem=-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----');
SELECT kproducer.configure('sasl.pasword=hunter2');
SELECT kproducer.configure('{"sasl.password=hunter2": true}');
SELECT kproducer.configure(E'sasl.password=a\nsasl.jaas.config=PlainLoginModule required password="hunter2";');

-- A stored secret cannot be sent elsewhere, or with less protection.
\set VERBOSITY terse
SELECT kproducer.configure('security.protocol=SASL_PLAINTEXT');
SELECT kproducer.configure('sasl.mechanism=PLAIN');
SELECT kproducer.configure('ssl.endpoint.identification.algorithm=');
SELECT kproducer.configure('enable.ssl.certificate.verification=false');
SELECT kproducer.configure('ssl.ca.pem=other');
SELECT kproducer.configure('dns.servers=127.0.0.1:1');
SELECT kproducer.configure('schema.registry.url=https://localhost:3');
SELECT kproducer.configure(E'basic.auth.credentials.source=SASL_INHERIT\nbasic.auth.user.info=');
\set VERBOSITY default
SELECT kproducer.configure('metadata.broker.list=localhost:3');

-- Other changes need no secret, and each address needs only its own.
SELECT kproducer.configure(E'linger.ms=5\nbootstrap.servers=localhost:1\nsasl.mechanism=SCRAM-SHA-256');
SELECT kproducer.configure(E'schema.registry.url=https://localhost:3\nbasic.auth.user.info=app:new');
SELECT kproducer.configure(E'bootstrap.servers=localhost:3\nsasl.jaas.config=\nsasl.password=new');

-- A JAAS line replaces a password that was stored by itself.
SELECT kproducer.configure('sasl.jaas.config=ScramLoginModule required username=b password=c;');
RESET ROLE;
SELECT name FROM kproducer.stored_settings WHERE name LIKE 'sasl%' ORDER BY name;

-- A superuser can read them anyway.
SELECT kproducer.configure('bootstrap.servers=localhost:1');
SELECT kproducer.configure('sasl.jaas.config=');

-- The server's files, environment and cloud identity
SET ROLE regress_admin;
SELECT kproducer.configure('ssl.ca.location=/nonexistent/ca.pem');
\set VERBOSITY terse
SELECT kproducer.configure('schema.registry.ssl.keystore.location=/nonexistent/client.p12');
SELECT kproducer.configure('sasl.username=${env:UNSET}');
SELECT kproducer.configure('sasl.password=a${file:/nonexistent/secrets:password}');
SELECT kproducer.configure('sasl.jaas.config=${directory:/nonexistent:jaas}');
SELECT kproducer.configure('{"sasl.jaas.config": "ScramLoginModule required password=\"\\44{env:UNSET}\";"}');
SELECT kproducer.configure('sasl.oauthbearer.token.endpoint.url=FILE:/nonexistent/token');
SELECT kproducer.configure('sasl.jaas.config=OAuthBearerLoginModule required oauth.token.endpoint.uri="file:/nonexistent/token";');
SELECT kproducer.configure('sasl.mechanism=AWS_MSK_IAM');
SELECT kproducer.configure(E'sasl.mechanism=\nsasl.jaas.config=IAMLoginModule required;');
SAVEPOINT s;
SELECT kproducer.configure(E'sasl.mechanism=AWS_MSK_IAM\naws.access.key.id=a\naws.secret.access.key=b');
SELECT kproducer.configure('aws.credentials.source=environment');
SELECT kproducer.configure('aws.secret.access.key=');
ROLLBACK TO s;

RESET ROLE;
GRANT pg_read_server_files TO regress_admin;
SET ROLE regress_admin;
SELECT kproducer.configure('ssl.key.location=/nonexistent/key.pem');
RESET ROLE;
REVOKE pg_read_server_files FROM regress_admin;

-- What someone else has lent can be kept, but not taken elsewhere.
SET ROLE regress_admin;
SELECT kproducer.configure(E'linger.ms=6\nssl.key.location=/nonexistent/key.pem');
SELECT kproducer.configure('bootstrap.servers=localhost:3');
SELECT kproducer.configure(E'bootstrap.servers=localhost:3\nssl.key.location=');

ROLLBACK;
