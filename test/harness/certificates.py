"""Certificate authorities, and what they issue, in the formats that people keep."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12


def _encryption(password: str | None):
    if password is None:
        return serialization.NoEncryption()
    return serialization.BestAvailableEncryption(password.encode())


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


@dataclass
class Identity:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    issuer: "Identity | None"

    def chain(self) -> list[x509.Certificate]:
        """Without the root, unless this is one."""
        above = self.issuer.chain() if self.issuer and self.issuer.issuer else []
        return [self.certificate, *above]

    def chain_pem(self) -> str:
        return "".join(link.public_bytes(Encoding.PEM).decode() for link in self.chain())

    def key_pem(self, password: str | None = None, format=PrivateFormat.PKCS8) -> str:
        return self.key.private_bytes(Encoding.PEM, format, _encryption(password)).decode()

    def pem(self) -> str:
        return self.key_pem() + self.chain_pem()

    def pkcs12(self, password: str | None) -> bytes:
        own, *others = self.chain()
        return pkcs12.serialize_key_and_certificates(
            b"own", self.key, own, others, _encryption(password)
        )

    def trust_store(self, password: str | None) -> bytes:
        return pkcs12.serialize_key_and_certificates(
            None, None, None, [self.certificate], _encryption(password)
        )

    def revocation_list(self, revoked: "Identity") -> bytes:
        day, now = timedelta(days=1), datetime.now(UTC)
        entry = x509.RevokedCertificateBuilder(revoked.certificate.serial_number, now - day).build()
        builder = x509.CertificateRevocationListBuilder(
            self.certificate.subject, now - day, now + day, [], [entry]
        )
        return builder.sign(self.key, hashes.SHA256()).public_bytes(Encoding.PEM)


def issue(name: str, issuer: Identity | None = None, hosts=(), ca=False, expired=False) -> Identity:
    """Without an issuer, a root."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now + timedelta(days=-1 if expired else 30))
        .add_extension(x509.BasicConstraints(ca or issuer is None, None), critical=True)
    )
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), False)
    return Identity(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()), issuer)
