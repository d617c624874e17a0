"""Programs that conda-forge lacks. One that is not on PATH is unpacked from Debian's packages, without root."""

import os
import shutil
import subprocess
import sysconfig

from kueuebench.sandbox import cache


def unpack(folder, packages, dependencies=False):
    """Unpacks the first of `packages` that exists."""
    assert shutil.which("apt-get"), f"{packages[0]} is not on PATH; install it"
    state = folder / "apt"
    for part in ("lists/partial", "archives/partial"):
        (state / part).mkdir(parents=True, exist_ok=True)
    options = [
        f"Dir::State::Lists={state}/lists",
        f"Dir::Cache={state}",
        "Debug::NoLocking=1",
        "APT::Sandbox::User=root",
    ]
    apt = ["apt-get", "-qq", "-y", *(f"-o{option}" for option in options)]
    subprocess.run([*apt, "update"], check=True)
    verb = ["install", "--reinstall", "--download-only", "--no-install-recommends"] if dependencies else ["download"]
    found = any(subprocess.run([*apt, *verb, name], cwd=state / "archives").returncode == 0 for name in packages)
    assert found, f"{packages[0]} is not on PATH, and apt-get cannot download it; install it"
    for archive in (state / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", archive, folder], check=True)
    shutil.rmtree(state)


def program(names, packages, path, *, dependencies=False):
    """The program, and the environment to run it in. The first of `packages` that exists holds it at `path`."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found, None
    root = cache.entry(f"debian-{names[0]}", lambda folder: unpack(folder, packages, dependencies), print)
    architecture = sysconfig.get_config_var("MULTIARCH")
    libraries = [
        root / "usr/lib" / architecture,
        root / "usr/lib" / architecture / "pulseaudio",
        root / "lib" / architecture,
    ]
    return root / path, os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
