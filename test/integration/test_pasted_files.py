"""Lines that real configuration files hold, and that must neither fail nor mislead."""

import pytest


def notices_of(db, settings: str) -> list[tuple[str, str]]:
    connection, notices = db.connect(), []
    connection.add_notice_handler(lambda n: notices.append((n.severity, n.message_primary)))
    connection.execute("SELECT kproducer.configure(%s::text)", [settings])
    return notices


@pytest.mark.parametrize(
    ("value", "is_literal"),
    [
        ("${secrets:kafka/user:password}", True),
        ("${STORE_PASSWORD}", True),
        ("${env:USER}:${strimzienv:PASSWORD}", True),
        ("${env:USER}:${file:/run/password}", False),
        ("app:pa${ss", False),
    ],
)
def test_a_provider_that_is_not_built_in_gets_a_warning(db, value, is_literal):
    warning = ("WARNING", 'setting "basic.auth.user.info" has a ${...} that is taken literally')
    assert notices_of(db, f"basic.auth.user.info={value}") == [warning] * is_literal


def test_options_of_javas_serializers_get_a_notice(db):
    lines = """avro.remove.java.properties=true avro.use.logical.type.converters=true
        schema.reflection=false skip.known.types=true http.read.timeout.ms=60000
        enable.sasl.oauthbearer.unsecure.jwt=false ssl.client.auth=required""".split()
    assert notices_of(db, "\n".join(lines)) == [
        ("NOTICE", f'setting "{line.partition("=")[0]}" has no effect here') for line in lines
    ]
