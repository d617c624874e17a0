"""The fields of a kubeconfig's clusters, users and contexts, and the combinations that kubectl refuses."""

import base64
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, model_validator
from pydantic.alias_generators import to_camel


def _decoded(value: Any) -> bytes:
    try:
        return base64.b64decode("".join(str(value).split()), validate=True)
    except ValueError:
        raise ValueError("this is not base64; encode the whole PEM file, as `base64 -w0 FILE` does") from None


def _server(value: str) -> str:
    """kubectl takes an address with no scheme for plain HTTP, and then leaves out the CA and the credentials."""
    parts = urlsplit(value.strip())
    if parts.username is not None or parts.query or parts.fragment:
        raise ValueError("an address with a login, a ? or a # is not supported; keep only its host, port and path")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{value!r} lacks a scheme or a host; write it like https://api.example.org:6443")
    return parts.geturl().rstrip("/")


_Base64 = Annotated[bytes, PlainValidator(_decoded)]


class Stanza(BaseModel):
    """Unknown fields are kept, so that they can be named."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), extra="allow", coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        """Go cannot tell an empty field from an absent one, and kubectl writes both."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value not in (None, "")}

    def unknown_fields(self) -> list[str]:
        unknown = list(self.model_extra or {})
        for name, field in type(self).model_fields.items():
            if isinstance(inner := getattr(self, name), Stanza):
                unknown += [f"{field.alias}.{key}" for key in inner.unknown_fields()]
        return unknown

    def _at_most_one(self, *names: str) -> None:
        given = [type(self).model_fields[name].alias for name in names if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"{given[0]} and {given[1]} are both set; remove one")


class Extension(Stanza):
    name: str = ""
    extension: Any = None


class Cluster(Stanza):
    server: Annotated[str, AfterValidator(_server)]
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: _Base64 = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._at_most_one("certificate_authority", "certificate_authority_data", "insecure_skip_tls_verify")
        return self


class Variable(Stanza):
    name: str
    value: str = ""


class Exec(Stanza):
    model_config = ConfigDict(alias_generator=to_camel)

    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class Oidc(Stanza):
    idp_issuer_url: str = ""
    client_id: str = ""
    client_secret: str = ""
    idp_certificate_authority: str = ""
    idp_certificate_authority_data: _Base64 = b""
    id_token: str = ""
    refresh_token: str = ""
    # It matters only to the first login, which is another program's. kubectl does not send it either.
    extra_scopes: str = ""


def _provider(name: str) -> str:
    if name != "oidc":
        plugin = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}.get(name, "of your provider")
        raise ValueError(f"kubectl and kueuebench know only oidc, not {name}; use the exec plugin {plugin}")
    return name


class AuthProvider(Stanza):
    name: Annotated[str, AfterValidator(_provider)]
    config: Oidc


class User(Stanza):
    client_certificate: str = ""
    client_certificate_data: _Base64 = b""
    client_key: str = ""
    client_key_data: _Base64 = b""
    token: str = ""
    token_file: str = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    extensions: list[Extension] = []

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def has_header(self) -> bool:
        """Whether the stanza itself gives the Authorization header, which kubectl then asks no one else for."""
        return bool(self.token or self.token_file or self.username or self.password)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._at_most_one("client_certificate", "client_certificate_data")
        self._at_most_one("client_key", "client_key_data")
        self._at_most_one("auth_provider", "exec")
        for token in ("token", "token_file"):
            self._at_most_one(token, "username")
            self._at_most_one(token, "password")
        if self.has_certificate and not (self.client_key or self.client_key_data):
            raise ValueError("the client certificate has no key; add client-key or client-key-data")
        if (self.as_uid or self.as_groups or self.as_user_extra) and not self.as_user:
            raise ValueError("as-uid, as-groups and as-user-extra need a user to act as; add `as`, or remove them")
        return self


class Context(Stanza):
    cluster: str
    user: str = ""
    namespace: str = ""
    extensions: list[Extension] = []
