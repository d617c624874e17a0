"""The sandbox's certificate authority, keys, tokens and kubeconfigs."""

import base64
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kueuebench.api.names import KUEUE_NAMESPACE, Json
from kueuebench.sandbox import generated
from kueuebench.sandbox.cache import Say, silent
from kueuebench.sandbox.folder import LOOPBACK, TENANTS, Folder, State, write

# Kueue replaces a pair that lacks these names.
CA_NAME = "kueue-ca"
WEBHOOK_NAME = f"kueue-webhook-service.{KUEUE_NAMESPACE}.svc"
LIFETIME = timedelta(days=3650)

# Each component is who it would be in a real cluster, so that RBAC and flow control treat it the same.
USERS: dict[str, tuple[str, list[str]]] = {
    "admin": ("admin", ["system:masters"]),
    "nodes": ("kwok", ["system:masters"]),
    "controller-manager": ("system:kube-controller-manager", []),
    "scheduler": ("system:kube-scheduler", []),
    "kueue": (
        f"system:serviceaccount:{KUEUE_NAMESPACE}:kueue-controller-manager",
        ["system:serviceaccounts", f"system:serviceaccounts:{KUEUE_NAMESPACE}"],
    ),
    **{tenant: (tenant, []) for tenant in TENANTS},
}


def issue(folder: Folder, state: State, addresses: Sequence[str] = (), say: Say = silent) -> None:
    """Writes whatever is missing, and kubeconfigs for the present ports. A new certificate also names `addresses`."""
    folder.pki.mkdir(mode=0o700, exist_ok=True)
    # The token file comes last, so it stands for the whole set.
    if not (folder.pki / "tokens.csv").exists():
        _write_keys(folder.pki, addresses)
        rows = [
            f"{secrets.token_urlsafe(32)},{user},{key}" + (f',"{",".join(groups)}"' if groups else "")
            for key, (user, groups) in USERS.items()
        ]
        write(folder.pki / "tokens.csv", "\n".join(rows) + "\n")
    for key in USERS:
        path = folder.kubeconfig if key == "admin" else folder.kubeconfig_of(key)
        namespace = key if key in TENANTS else "default"
        generated.update(folder, path, [kubeconfig(folder, state, key, token(folder, key), namespace)], say)


def token(folder: Folder, key: str) -> str:
    rows = (line.split(",") for line in (folder.pki / "tokens.csv").read_text().splitlines())
    return next(row[0] for row in rows if row[2] == key)


def encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def kubeconfig(folder: Folder, state: State, user: str, bearer: str, namespace: str) -> Json:
    cluster = {"server": state.url("apiserver"), "certificate-authority-data": encoded(folder.pki / "ca.crt")}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": bearer}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user, "namespace": namespace}}],
        "current-context": "sandbox",
    }


def _write_keys(pki: Path, addresses: Sequence[str]) -> None:
    # These come with the extra `sandbox`, whose absence `up` has reported by now.
    import trustme
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    def pem(key: rsa.RSAPrivateKey) -> bytes:
        pkcs1 = serialization.PrivateFormat.TraditionalOpenSSL
        return key.private_bytes(serialization.Encoding.PEM, pkcs1, serialization.NoEncryption())

    # trustme cannot give a CA the DNS name that Kueue asks for.
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, CA_NAME)])
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    now = datetime.now(UTC)
    authority = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(CA_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    leaf = trustme.CA.from_pem(authority, pem(key)).issue_cert(LOOPBACK, "localhost", WEBHOOK_NAME, *addresses)
    write(pki / "ca.crt", authority)
    write(pki / "ca.key", pem(key))
    write(pki / "tls.crt", leaf.cert_chain_pems[0].bytes())
    write(pki / "tls.key", leaf.private_key_pem.bytes())
    write(pki / "service-accounts.key", pem(rsa.generate_private_key(65537, 2048)))
