"""A real broker with TLS, SASL and the standard authorizer."""

import base64
import json
import tempfile
import time
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .certificates import Identity, issue
from .java import QUICK_JVM
from .kafka import KafkaCluster, Listener
from .process import wait_until

PASSWORD = "pä;=\"'\\$ss"
UNLIMITED = ("ANONYMOUS", "CN=app", "app", "a=b,c", "$ConnectionString")
SECURITY = "org.apache.kafka.common.security"


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def jaas_quote(text: str, quote: str = '"') -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


class SecuredKafka(KafkaCluster):
    """Listeners MUTUAL (client certificates), SASL, and EXPIRED and MISNAMED (bad certificates).

    The user `limited` may do only what it is allowed.  The others, and the certificate CN=app, may
    do anything.  All have the same password.
    """

    def __init__(self):
        self._files = tempfile.TemporaryDirectory(prefix="kproducer-keys-")
        self.root = issue("root")
        self._token_key = rsa.generate_private_key(65537, 2048)
        protocols = {"MUTUAL": "SSL", "SASL": "SASL_SSL", "EXPIRED": "SSL", "MISNAMED": "SSL"}
        keys = f"file:{self._save('keys.json', self._public_keys())}"
        super().__init__(
            listeners={name: Listener(p, "localhost") for name, p in protocols.items()},
            properties={
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": ";".join(f"User:{name}" for name in UNLIMITED),
                "num.network.threads": 1,
                "connection.failed.authentication.delay.ms": 0,
                **self._tls_properties(),
                **self._sasl_properties(keys),
            },
            jvm=[
                *QUICK_JVM,
                "-Xmx512m",
                f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}",
            ],
        )

    def _save(self, name: str, text: str) -> Path:
        path = Path(self._files.name) / name
        path.write_text(text)
        return path

    def _keystore(self, identity: Identity) -> Path:
        return self._save(f"{identity.certificate.serial_number}.pem", identity.pem())

    def _tls_properties(self) -> dict:
        def keystore(host: str, **options) -> Path:
            return self._keystore(issue("broker", self.root, [host], **options))

        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore("localhost"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self._save("root.pem", self.root.chain_pem()),
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.expired.ssl.keystore.location": keystore("localhost", expired=True),
            "listener.name.misnamed.ssl.keystore.location": keystore("other.test"),
        }

    def _sasl_properties(self, keys: str) -> dict:
        names = ("app", "limited", "$ConnectionString")
        users = " ".join(f"user_{name}={jaas_quote(PASSWORD)}" for name in names)
        plain = f"{SECURITY}.plain.PlainLoginModule required {users};"
        scram = f"{SECURITY}.scram.ScramLoginModule required;"
        oauth = f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required;"
        own = {
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "plain.sasl.jaas.config": plain.replace("\\", "\\\\").replace("ä", "\\u00e4"),
            "scram-sha-256.sasl.jaas.config": scram,
            "scram-sha-512.sasl.jaas.config": scram,
            "oauthbearer.sasl.jaas.config": oauth,
            "oauthbearer.sasl.server.callback.handler.class": (
                f"{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
            ),
            # With any limit set, the broker also ends a session when its token expires.
            "oauthbearer.connections.max.reauth.ms": 3600000,
        }
        return {
            **{f"listener.name.sasl.{name}": value for name, value in own.items()},
            "sasl.oauthbearer.jwks.endpoint.url": keys,
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": "tests",
            "sasl.oauthbearer.clock.skew.seconds": 0,
        }

    def _public_keys(self) -> str:
        modulus = self._token_key.public_key().public_numbers().n.to_bytes(256, "big")
        key = {"kty": "RSA", "kid": "only", "alg": "RS256", "e": "AQAB", "n": _base64url(modulus)}
        return json.dumps({"keys": [key]})

    def token(self, seconds: int = 600, audience: str = "kafka") -> str:
        now = int(time.time())
        claims = {"sub": "app", "iss": "tests", "aud": audience, "iat": now, "exp": now + seconds}
        parts = ({"alg": "RS256", "kid": "only"}, claims)
        signed = ".".join(_base64url(json.dumps(part).encode()) for part in parts)
        signature = self._token_key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{_base64url(signature)}"

    def replace_certificate(self, listener: str, identity: Identity) -> None:
        name = f"listener.name.{listener.lower()}.ssl.keystore.location"
        entry = ConfigEntry(
            name, str(self._keystore(identity)), incremental_operation=AlterConfigOpType.SET
        )
        broker = ConfigResource("broker", "1", incremental_configs=[entry])
        self.admin.incremental_alter_configs([broker])[broker].result()

    def _acl(self, kind, operation: str, resource: str, name: str, pattern: str):
        return kind(resource, name, pattern, "User:limited", "*", operation, "ALLOW")

    def _has_acl(self, *acl: str) -> bool:
        return bool(self.admin.describe_acls(self._acl(AclBindingFilter, *acl)).result())

    def allow(self, operation: str, resource: str, name: str, pattern: str = "LITERAL") -> None:
        acl = (operation, resource, name, pattern)
        for creation in self.admin.create_acls([self._acl(AclBinding, *acl)]).values():
            creation.result()
        wait_until(lambda: self._has_acl(*acl), what="the ACL")

    def revoke(self, operation="ANY", resource="ANY", name=None, pattern="ANY") -> None:
        acl = (operation, resource, name, pattern)
        for deletion in self.admin.delete_acls([self._acl(AclBindingFilter, *acl)]).values():
            deletion.result()
        wait_until(lambda: not self._has_acl(*acl), what="the ACL to go")

    def add_scram_user(self, name: str) -> None:
        def known() -> int:
            found = self.admin.describe_user_scram_credentials([name])[name]
            return 0 if found.exception() else len(found.result().scram_credential_infos)

        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            info = ScramCredentialInfo(mechanism, 4096)
            user = UserScramCredentialUpsertion(name, info, PASSWORD.encode())
            self.admin.alter_user_scram_credentials([user])[name].result()
        wait_until(lambda: known() == 2, what="the SCRAM user")

    def destroy(self) -> None:
        super().destroy()
        self._files.cleanup()
