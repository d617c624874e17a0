"""An OpenID Connect issuer on loopback. Like Dex, it accepts each refresh token once."""

import base64
import json
import secrets
import time
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.loopback import CA, Server, encoded

CLIENT_ID, CLIENT_SECRET = "kubernetes", "hush"
_KEY = rsa.generate_private_key(65537, 2048)


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Issuer(Server):
    def __init__(self):
        super().__init__(CA.issue_cert("127.0.0.1"), self._answer)
        self.unspent = {}
        """The claims of each refresh token that is still good."""
        self.refreshes = 0
        self.wants_form = False

    def id_token(self, claims, lifetime=3600):
        standard = {"iss": self.url, "aud": CLIENT_ID, "exp": int(time.time()) + lifetime, "jti": secrets.token_hex(4)}
        signed = ".".join(_base64(json.dumps(part).encode()) for part in ({"alg": "RS256"}, standard | claims))
        return f"{signed}.{_base64(_KEY.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def refresh_token(self, claims):
        token = f"r{secrets.token_hex(12)}"
        self.unspent[token] = claims
        return token

    def user(self, name="ada", groups=(), lifetime=-60):
        """A kubeconfig's user. By default it logged in some time ago, and its ID token has expired."""
        claims = {"sub": name, "groups": list(groups)}
        config = {
            "idp-issuer-url": self.url,
            "idp-certificate-authority-data": encoded(CA.cert_pem),
            "client-id": CLIENT_ID,
            "client-secret": CLIENT_SECRET,
            "id-token": self.id_token(claims, lifetime),
            "refresh-token": self.refresh_token(claims),
        }
        return {"auth-provider": {"name": "oidc", "config": config}}

    def _answer(self, request):
        if request.path == "/.well-known/openid-configuration":
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys", "token_endpoint": f"{self.url}/token"}
        if request.path == "/keys":
            modulus = _KEY.public_key().public_numbers().n.to_bytes(256)
            return 200, {"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", "n": _base64(modulus), "e": "AQAB"}]}
        if request.path == "/token":
            return self._refresh(request)
        return 404, "no such page"

    def _refresh(self, request):
        form = dict(parse_qsl(request.body.decode()))
        if self.wants_form:
            client = f"{form.get('client_id')}:{form.get('client_secret')}"
        else:
            client = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if client != f"{CLIENT_ID}:{CLIENT_SECRET}":
            return 401, {"error": "invalid_client"}
        if (claims := self.unspent.pop(form["refresh_token"], None)) is None:
            return 400, {"error": "invalid_grant", "error_description": "the token is spent"}
        self.refreshes += 1
        tokens = {"id_token": self.id_token(claims), "refresh_token": self.refresh_token(claims)}
        return 200, {"access_token": "unused", "token_type": "Bearer"} | tokens
