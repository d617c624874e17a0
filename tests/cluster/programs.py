"""The programs of a real node. They are unpacked into the cache, so no service is installed or started."""

import shlex
import sysconfig

from kueuebench.sandbox import cache, conda_tool, install
from tests import debian
from tools.chart import helm

_NFTABLES = ["nftables", "libnftables1", "libnftnl11", "libmnl0", "libjansson4", "libxtables12", "libedit2"]
_STRESS_NG = ["stress-ng", "libipsec-mb1", "libjudydebian1", "libsctp1"]
_PACKAGES = ["containerd", "containernetworking-plugins", "busybox-static", *_NFTABLES, *_STRESS_NG]
_ENTRY = "debian-node"


def library_path(root):
    architecture = sysconfig.get_config_var("MULTIARCH")
    return f"{root}/usr/lib/{architecture}:{root}/lib/{architecture}:{root}/usr/lib"


def _unpack(folder):
    for package in _PACKAGES:
        debian.unpack(folder, [package])
    final = cache.root() / _ENTRY
    wrapper = folder / "usr/bin/nft"
    libraries, nft = shlex.quote(library_path(final)), shlex.quote(f"{final}/usr/sbin/nft")
    wrapper.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {nft} "$@"\n')
    wrapper.chmod(0o755)


def debian_root():
    return cache.entry(_ENTRY, _unpack, print)


def path():
    """The folders to put on PATH."""
    tools = [
        install.programs(None, print).kubectl,
        conda_tool(f"kubernetes-node=={install.KUBERNETES_VERSION}", "kubelet", print),
        conda_tool("runc", "runc", print),
        helm(),
    ]
    return [*(tool.parent for tool in tools), debian_root() / "usr/bin"]
