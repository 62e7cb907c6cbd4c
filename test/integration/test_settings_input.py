"""What people paste into configure.  Nothing here is committed, so no relay connects anywhere."""

import os
import random
from pathlib import Path

import psycopg
import pytest
from psycopg.types.json import Jsonb

from harness import run_java

ORACLE = Path(__file__).with_name("PropertiesOracle.java")
MANUAL_PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
CHANGED = """SELECT name, value FROM kproducer.settings
             WHERE value IS DISTINCT FROM default_value AND name <> 'transactional.id'"""


class Trial:
    def __init__(self, database):
        self.connection = database.connect()
        self.notices = []
        self.connection.add_notice_handler(lambda each: self.notices.append(each.message_primary))

    def __call__(self, settings) -> dict:
        """The settings that differ from their defaults after this call."""
        argument = Jsonb(settings) if isinstance(settings, dict) else settings
        with self.connection.transaction(force_rollback=True):
            self.connection.execute("SELECT kproducer.configure(%s)", [argument])
            return dict(self.connection.execute(CHANGED).fetchall())


@pytest.fixture(scope="module")
def database(shared_postgres):
    if not shared_postgres.process:
        shared_postgres.start()
    database = shared_postgres.create_database()
    yield database
    shared_postgres.drop_database(database)


@pytest.fixture
def trial(pg, database):
    yield Trial(database)
    database.close()


def ask_java(kind, name, texts):
    answers = run_java(ORACLE, kind, name, input="".join(f"{t.encode().hex()}\n" for t in texts))
    return [None if a == "refused" else bytes.fromhex(a).decode() for a in answers.splitlines()]


def test_properties_are_read_as_java_reads_them(trial):
    generator = random.Random(1)
    before = ["", " ", "\t", "\n", "\r\n", "\r", "# a\\\n", "!b\n", "\f", "\\\n"]
    names = ["value.schema", "value.\\\n  schema", "value\\.schem\\u0061", "value.sch\\\r\nema"]
    separators = ["=", ":", " ", " = ", "\t:\t", "==", " \\\n = ", ": :"]
    pieces = [*"ab=:#! \t\\é€😀\"'", "\\\\", "\\n", "\\t", "\\q", "\\u00e9", "\\u20AC", "\\u12x"]
    pieces += ["\\ud83d\\ude00", "\\\n", "\\\r\n   ", "\\\r\t", "\\\n#", "\n", "\n#"]
    texts = [
        "".join(generator.choices(before, k=2))
        + generator.choice(names)
        + generator.choice(separators)
        + "".join(generator.choices(pieces, k=generator.randrange(8)))
        for _ in range(1500)
    ]
    agreed = 0
    for text, expected in zip(texts, ask_java("properties", "value.schema", texts), strict=True):
        try:
            assert trial(text).get("value.schema", "") == expected, repr(text)
            agreed += 1
        except psycopg.Error as error:
            stray_blank = "White space follows the backslash" in str(error)
            name_alone = text.strip() == "value.schema" and "name=value" in str(error)
            # Java turns half a surrogate pair into a question mark.
            assert expected is None or stray_blank or name_alone or "?" in expected, repr(text)
    assert agreed > 900


def test_jaas_is_read_as_kafka_reads_it(trial):
    generator = random.Random(2)
    pieces = [*";=\"'\\$ aZ9é/*#", "\\\\", '\\"', "\\'", "\\t", "\\101", "\\351", "//"]
    gaps = [" ", "\n", "\t ", " /* a */ ", " // b\n"]
    texts = []
    for _ in range(1000):
        quote, gap = generator.choice("\"'"), generator.choice(gaps)
        value = "".join(generator.choices(pieces, k=generator.randrange(6)))
        texts.append(f"{PLAIN}{gap}username={quote}<{value}>{quote}{gap}password=x;")
    agreed = 0
    for text, expected in zip(texts, ask_java("jaas", "username", texts), strict=True):
        try:
            ours = trial({"sasl.jaas.config": text})["sasl.username"]
        except psycopg.errors.InvalidParameterValue:
            ours = None
        # Java forgives a quote that is never closed, and options that mean nothing.
        if ours is not None or (expected or "").endswith(">"):
            assert ours == expected, repr(text)
            agreed += 1
    assert agreed > 700


@pytest.mark.parametrize("quote", "\"'")
def test_awkward_characters_survive_both_layers_of_escaping(trial, quote):
    secret = ";=\"'\\$"
    in_jaas = secret.replace("\\", "\\\\").replace(quote, "\\" + quote)
    line = f"sasl.jaas.config={PLAIN} username={quote}{in_jaas}{quote};".replace("\\", "\\\\")
    assert trial(line)["sasl.username"] == secret


CLEAN = "bootstrap.servers=a:1,b:2\nlinger.ms=5\nclient.id=café\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "\ufeff# a comment\n\n! another\n" + CLEAN + "\n\n",
        CLEAN.replace("\n", " \t\n    "),
        CLEAN.replace("=", " = "),
        CLEAN.replace("=", ": "),
        CLEAN.replace("=", "\t"),
        CLEAN.replace("=", "\u00a0=\u00a0").replace("\n", "\u200b\n\u00a0"),
        CLEAN.replace(",", ",\\\r\n    "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("linger.ms", "LINGER.MS"),
        CLEAN.replace(":", "\\:").replace("é", "\\u00E9"),
        '\ufeff\n{"bootstrap.servers": ["a:1", "b:2"], "linger.ms": 5.0, "client.id": " café "}',
    ],
)
def test_ways_to_save_a_file(trial, saved):
    assert trial(saved) == {"bootstrap.servers": "a:1,b:2", "linger.ms": "5", "client.id": "café"}


def test_jaas_copied_from_a_web_page(trial):
    line = f'sasl.jaas.config={PLAIN} username="a b" password="c";'.replace(" ", "\u00a0")
    assert trial(line)["sasl.username"] == "a\u00a0b"
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="plain quotes"):
        trial(f"sasl.jaas.config={PLAIN} username=\u201ca\u201d;")


def test_another_database_encoding(make_db):
    trial = Trial(make_db(options="ENCODING 'LATIN1' TEMPLATE template0"))
    changed = trial(f'client.id=é\\u00e9\nsasl.jaas.config={PLAIN} username="é";')
    assert (changed["client.id"], changed["sasl.username"]) == ("éé", "é")


MASK = "********"
SNIPPETS = {
    "confluent-java": (
        f"""# Required connection configs
        security.protocol=SASL_SSL
        sasl.jaas.config={PLAIN} username='KEY' password='se/cr+et';
        sasl.mechanism=PLAIN
        client.dns.lookup=use_all_dns_ips
        session.timeout.ms=45000
        acks=all
        schema.registry.url=https://registry.example
        basic.auth.credentials.source=USER_INFO
        basic.auth.user.info=key:secret""",
        {"sasl.mechanism": "PLAIN", "sasl.username": "KEY", "basic.auth.user.info": MASK},
        ["client.dns.lookup", "session.timeout.ms"],
    ),
    "confluent-librdkafka": (
        """security.protocol=SASL_SSL
        sasl.mechanisms=PLAIN
        sasl.username=KEY
        sasl.password=secret
        session.timeout.ms=45000
        client.id=ccloud-client""",
        {"sasl.mechanism": "PLAIN", "sasl.password": MASK, "client.id": "ccloud-client"},
        ["session.timeout.ms"],
    ),
    "msk": (
        """security.protocol = SASL_SSL
        sasl.mechanism = AWS_MSK_IAM
        sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required awsRoleArn="arn:r";
        sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler
        """,
        {"sasl.mechanism": "AWS_MSK_IAM", "aws.role.arn": "arn:r"},
        [],
    ),
    "msk-oauthbearer": (
        """security.protocol=SASL_SSL
        sasl.mechanism=OAUTHBEARER
        sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule \\
            required;
        sasl.login.callback.handler.class=\\
            software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler""",
        {"sasl.mechanism": "AWS_MSK_IAM"},
        [],
    ),
    "oidc": (
        """security.protocol=SASL_SSL
        sasl.oauthbearer.token.endpoint.url=https://idp.example/token
        sasl.login.callback.handler.class=\\
            org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler
        sasl.jaas.config= \\
            org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \\
            clientId='id' clientSecret='s' scope='kafka' \\
            extension_logicalCluster='lkc-1' extension_identityPoolId='pool-2';""",
        {
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.client.secret": MASK,
            "sasl.oauthbearer.extensions": "logicalCluster=lkc-1,identityPoolId=pool-2",
        },
        [],
    ),
    "aiven-pem": (
        """security.protocol=ssl
        ssl.key.location=service.key
        ssl.certificate.location=service.cert
        ssl.ca.location=ca.pem""",
        {"security.protocol": "SSL", "ssl.truststore.location": "ca.pem"},
        [],
    ),
    "aiven-java": (
        """security.protocol=SSL
        ssl.protocol=TLS
        ssl.keystore.type=PKCS12
        ssl.keystore.location=client.keystore.p12
        ssl.keystore.password=secret
        ssl.key.password=secret
        ssl.truststore.location=client.truststore.jks
        ssl.truststore.password=secret
        ssl.truststore.type=JKS""",
        {"ssl.keystore.location": "client.keystore.p12", "ssl.key.password": MASK},
        ["ssl.protocol", "ssl.keystore.type", "ssl.truststore.type"],
    ),
    "event-hubs": (
        f"""security.protocol=SASL_SSL
        sasl.mechanism=PLAIN
        sasl.jaas.config={PLAIN} username="$ConnectionString" \\
            password="Endpoint=sb://ns.example/;SharedAccessKeyName=Root;SharedAccessKey=a+b=";
        request.timeout.ms=60000
        metadata.max.age.ms=180000
        socket.keepalive.enable=true
        compression.codec=none""",
        {"sasl.username": "$ConnectionString", "request.timeout.ms": "60000"},
        [],
    ),
    "strimzi": (
        """security.protocol: SSL
        ssl.truststore.location: /certs/ca.p12
        ssl.truststore.password=secret
        ssl.truststore.type=PKCS12
        ssl.keystore.location=/certs/user.p12
        ssl.keystore.password: secret""",
        {"ssl.truststore.location": "/certs/ca.p12", "ssl.keystore.password": MASK},
        ["ssl.truststore.type"],
    ),
}


@pytest.mark.parametrize("provider", SNIPPETS)
def test_snippets_of_providers(trial, provider):
    snippet, expected, skipped = SNIPPETS[provider]
    assert expected.items() <= trial(f"bootstrap.servers=broker.example:9092\n{snippet}").items()
    assert trial.notices == [f'setting "{name}" has no effect here' for name in skipped]


def test_every_property_of_javas_producer_is_known(trial):
    names = run_java(ORACLE, "names").split()
    unknown = []
    for name in names:
        try:
            trial({name: None})
        except psycopg.errors.UndefinedObject:
            unknown.append(name)
    assert len(names) > 90
    assert unknown == []


def reference_tables(database) -> str:
    def code(text):
        return f"`{text}`" if text else ""

    page, section, foreign = "", None, {}
    for title, name, takes, default, remarks, meaning in database.sql(
        "SELECT * FROM kproducer.setting_reference()"
    ):
        if title is None:
            only = " or ".join(map(code, (takes or "").split())) or "empty"
            suffix = "" if takes is None else f" (only {only})"
            foreign.setdefault(meaning, []).append(code(name) + suffix)
            continue
        if title != section:
            page += f"\n## {title}\n\n| Setting | Default | Takes | Meaning |\n|---|---|---|---|\n"
            section = title
        note = f" *({remarks})*" if remarks else ""
        page += f"| `{name}` | {code(default)} | {takes} | {meaning}{note} |\n"
    page += "\n## Names without effect\n\nThese get a notice. Where only certain values are listed,"
    page += " any other is an error.\n\n| Names | Why |\n|---|---|\n"
    return page + "".join(f"| {', '.join(names)} | {why} |\n" for why, names in foreign.items())


def test_manual_page_is_current(pg, database):
    marker = "<!-- The rest is generated: make test-integration TEST=settings_input ACCEPT=1 -->\n"
    current = MANUAL_PAGE.read_text().partition(marker)[0] + marker + reference_tables(database)
    if os.environ.get("ACCEPT"):
        MANUAL_PAGE.write_text(current)
    assert MANUAL_PAGE.read_text() == current
