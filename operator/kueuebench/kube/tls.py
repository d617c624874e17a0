"""TLS contexts that accept the certificates that kubectl accepts."""

import ssl
import tempfile
from pathlib import Path


def _as_go_verifies(context: ssl.SSLContext) -> ssl.SSLContext:
    """Go trusts any certificate that it is given, a root or not, and does not ask a CA for key identifiers."""
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def trusting(cafile: str | None) -> ssl.SSLContext:
    """Trusts the certificates in that file, or else the system's."""
    return _as_go_verifies(ssl.create_default_context(cafile=cafile))


def trusting_pem(authorities: bytes) -> ssl.SSLContext:
    """Trusts these certificates, or else the system's."""
    # The ssl module takes only ASCII, and a bundle's comments may hold more.
    return _as_go_verifies(ssl.create_default_context(cadata=authorities.decode("ascii", errors="ignore") or None))


def unverified() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def present(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Adds a client certificate. The ssl module reads one only from files, so they exist for a moment."""
    with tempfile.TemporaryDirectory(prefix="kueuebench-") as folder:
        certificate_file, key_file = Path(folder, "tls.crt"), Path(folder, "tls.key")
        certificate_file.write_bytes(certificate)
        key_file.write_bytes(key)
        # With no password given, OpenSSL would prompt for an encrypted key's.
        context.load_cert_chain(certificate_file, key_file, password="")
