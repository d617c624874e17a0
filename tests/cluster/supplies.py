"""All that the test cluster needs from the network or from git, made before its namespaces shut those out.

The published pause, busybox and stress-ng images cannot be pulled there, so stand-ins carry their names.
"""

import os
import re
import shutil
import subprocess

from kueuebench import __version__
from kueuebench.api.settings import Images
from kueuebench.sandbox import install
from tests.cluster import programs
from tests.e2e.installation import ROOT, output
from tests.images import Builder

RELEASED_COMMIT, RELEASED_VERSION = "6158611", "0.1.0"
# What the release's Jobs name as busybox:1.37.
RELEASED_BUSYBOX = "docker.io/library/busybox:1.37"
REPOSITORY = "registry.example.org/kueuebench"
PAUSE = "localhost/pause:1"
KUEUE = f"localhost/kueue:{install.KUEUE.version}"


def _busybox(folder):
    busybox = programs.debian_root() / "bin/busybox"
    (folder / "bin").mkdir(parents=True)
    shutil.copy(busybox, folder / "bin")
    for name in ("sh", "sleep"):
        (folder / "bin" / name).symlink_to("busybox")
    (folder / "tmp").mkdir()
    (folder / "tmp").chmod(0o1777)
    return folder


def _stress_ng():
    """The program and its libraries, by where they go."""
    root = programs.debian_root()
    program = root / "usr/bin/stress-ng"
    needed = output("ldd", program, env=os.environ | {"LD_LIBRARY_PATH": programs.library_path(root)})
    paths = re.findall(r"(/\S+) \(0x", needed)
    return {"/bin/stress-ng": program} | {path.removeprefix(str(root)): os.path.realpath(path) for path in paths}


def _images(folder):
    build, busybox = Builder(), {"/": _busybox(folder / "busybox")}
    pause = '--entrypoint=["/bin/sh", "-c", "trap exit TERM INT; /bin/sleep 1000000 & wait"]'
    build.of_files(PAUSE, busybox, pause, "--user=65535:65535")
    for name in (Images().sleep, RELEASED_BUSYBOX):
        build.of_files(name, busybox, "--env=PATH=/bin")
    build.of_files(Images().stress, busybox | _stress_ng(), "--env=PATH=/bin")
    manager = busybox | {"/manager": install.programs(None, print).kueue}
    build.of_files(KUEUE, manager, '--entrypoint=["/manager"]', "--user=65532:65532")
    operators = {f"{REPOSITORY}:{RELEASED_VERSION}": folder / "released", f"{REPOSITORY}:{__version__}": ROOT}
    for name, source in operators.items():
        print(f"Building {name}", flush=True)
        build.of_dockerfile(name, source)
    (folder / "images").mkdir()
    for number, name in enumerate([PAUSE, Images().sleep, RELEASED_BUSYBOX, Images().stress, KUEUE, *operators]):
        build("push", name, f"docker-archive:{folder}/images/{number}.tar:{name}")


def gather(folder):
    """Fills `released`, `kueue` and `images` in the folder."""
    assert __version__ != RELEASED_VERSION, "an upgrade needs a new version, or the pod keeps its image"
    (folder / "released").mkdir()
    released = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x", "-C", folder / "released"], input=released.stdout, check=True)
    shutil.copytree(install.module_folder(install.KUEUE, print) / "config", folder / "kueue" / "config")
    _images(folder)
