"""Runs the commands of a how-to page, as its reader would."""

import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUSY_MACHINE = f"--setup {ROOT}/tests/e2e/setups/busy-machine.yaml"


def blocks(page):
    text = (ROOT / "docs" / page).read_text()
    return [textwrap.dedent(block) for block in re.findall(r"```sh\n(.*?) *```", text, re.DOTALL)]


def shell(script, folder, **variables):
    """Starts it in a folder that looks like a clone. One-off sandboxes go into that folder's `tmp`."""
    (folder / "manifests").symlink_to(ROOT / "manifests")
    (folder / "tmp").mkdir()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TMPDIR": str(folder / "tmp")} | variables
    return subprocess.Popen(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # As in a terminal. A suite that a script starts in the background has Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
