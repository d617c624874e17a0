"""What proves to the apiserver who we are."""

import base64
import math
from dataclasses import dataclass, field

from kueuebench.kube.kubeconfig import Entry
from kueuebench.kube.stanzas import User

# A token counts as expired this much early, so that it does not expire on its way. It is kubectl's margin for OIDC.
EXPIRY_MARGIN_SECONDS = 10


@dataclass(frozen=True)
class Login:
    authorization: str | None = field(default=None, repr=False)
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)
    expires_at: float = math.inf
    """In seconds since the epoch."""


def bearer(user: Entry[User], source: str, token: str) -> str:
    """The Authorization header for a token that the field `source` gave."""
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise user.error(source, "the token is empty, or holds a line break or a character beyond ASCII; copy it again")
    return f"Bearer {token}"


def _authorization(user: Entry[User]) -> str | None:
    stanza = user.stanza
    # As in kubectl, the file goes first, and `token` stands in while there is no file.
    if stanza.token_file and (not stanza.token or user.path(stanza.token_file).exists()):
        return bearer(user, "tokenFile", user.read("tokenFile", stanza.token_file).decode(errors="replace"))
    if stanza.token:
        return bearer(user, "token", stanza.token)
    if stanza.username:
        return "Basic " + base64.b64encode(f"{stanza.username}:{stanza.password}".encode()).decode()
    return None


def written(user: Entry[User]) -> Login:
    """The credentials that are in the kubeconfig, or in the files that it names."""
    stanza = user.stanza
    if not stanza.has_certificate:
        return Login(_authorization(user))
    return Login(
        _authorization(user),
        stanza.client_certificate_data or user.read("client-certificate", stanza.client_certificate),
        stanza.client_key_data or user.read("client-key", stanza.client_key),
    )
