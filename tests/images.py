"""Builds container images with buildah, on a Debian base from debootstrap. It needs root, and no registry."""

import os
import shutil
import ssl
from pathlib import Path

from kueuebench.sandbox import cache
from tests.e2e.installation import output

BASE = "localhost/base"


def _debootstrap(folder):
    output("debootstrap", "--variant=minbase", "--include=python3,python3-venv", "bookworm", folder)
    for package in (folder / "var/cache/apt/archives").glob("*.deb"):
        package.unlink()


class Builder:
    """Its store is in the cache, so a build repeats only the layers that have changed."""

    def __init__(self):
        assert os.geteuid() == 0, "debootstrap and buildah's chroot isolation need root"
        assert shutil.which("buildah") and shutil.which("debootstrap"), "run: apt-get install buildah debootstrap"
        store = cache.root() / "image-store"
        # Its mounts end with each command.
        self.command = ["unshare", "--mount", "--propagation=private"]
        self.command += ["buildah", "--storage-driver=overlay", f"--root={store}/root", f"--runroot={store}/run"]

    def __call__(self, *args):
        return output(*self.command, *args).strip()

    def of_files(self, name, files, *config):
        """An image of nothing but these files and folders, each given by where it goes."""
        container = self("from", "scratch")
        for target, source in files.items():
            self("copy", container, source, target)
        self("config", *config, container)
        self("commit", "--rm", container, name)

    def of_dockerfile(self, name, source):
        if BASE not in self("images", "--format={{.Name}}").split():
            self._base()
        options = ["--isolation=chroot", "--pull-never", "--layers", f"--build-arg=BASE_IMAGE={BASE}"]
        self("build", *options, f"--tag={name}", source)

    def _base(self):
        """It gets this machine's way to its package index."""
        files = {
            "/": cache.entry("bookworm-python3", _debootstrap, print),
            "/etc/ssl/build-ca.crt": Path(ssl.get_default_verify_paths().cafile).resolve(),
        }
        variables = ["PATH=/usr/bin:/bin:/usr/sbin:/sbin", "PIP_CERT=/etc/ssl/build-ca.crt"]
        variables += [f"{name}={os.environ[name]}" for name in ("PIP_INDEX_URL",) if name in os.environ]
        self.of_files(BASE, files, *(f"--env={variable}" for variable in variables))
