"""Which proxy a request goes through. The rules are Go's, and so kubectl's; Python's own know no ranges."""

import ipaddress
import os
from urllib.parse import urlsplit

from kueuebench.api.errors import UserError

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_DEFAULT_PORTS = {"http": 80, "https": 443}


def _variable(name: str) -> tuple[str, str]:
    """The name of the variable that applies, and its value. Upper case wins over lower case."""
    chosen = name if os.environ.get(name) else name.lower()
    return chosen, os.environ.get(chosen, "")


def _address(host: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _in_range(host: str, cidr: str) -> bool:
    try:
        network = ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return False
    address = _address(host)
    return address is not None and address in network


def _exempts(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY covers the host. No name is resolved."""
    if entry == "*":
        return True
    if "/" in entry:
        return _in_range(host, entry)
    if ":" in entry and not _address(entry):
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", str(port)):
            return False
    if address := _address(host):
        return address == _address(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def shown(proxy: str) -> str:
    """A proxy's address without its password."""
    scheme, _, rest = proxy.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"


def checked(proxy: str, setting: str) -> str:
    """`setting` says where the address came from."""
    if proxy.lower().startswith("socks"):
        raise UserError(
            f"{setting}: {shown(proxy)} is a SOCKS proxy, which kueuebench cannot use; name an http:// or https:// "
            "proxy, or run `kubectl proxy` and use a kubeconfig whose server is http://127.0.0.1:8001"
        )
    try:
        parts = urlsplit(proxy)
        is_usable = parts.scheme in _DEFAULT_PORTS and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise UserError(f"{setting}: this is not a proxy's address; write it like http://proxy.example.org:3128")
    return proxy


def proxy_for(url: str) -> str | None:
    """The environment's proxy for that address. It never applies to loopback."""
    parts = urlsplit(url)
    name, proxy = _variable(f"{parts.scheme.upper()}_PROXY")
    host = parts.hostname or ""
    if not proxy or is_loopback(host):
        return None
    port = parts.port or _DEFAULT_PORTS[parts.scheme]
    _, exemptions = _variable("NO_PROXY")
    if any(_exempts(entry.strip(), host, port) for entry in exemptions.lower().split(",")):
        return None
    return checked(proxy if "://" in proxy else f"http://{proxy}", name)
