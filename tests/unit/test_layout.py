import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_source_root_is_no_package():
    """As a package it would hide the standard library's `operator`."""
    assert (ROOT / "operator/kueuebench").is_dir() and not (ROOT / "operator/__init__.py").exists()


def test_help_imports_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kueuebench", "--help"], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"pyarrow", "kopf", "matplotlib", "kubernetes"}


def test_arrow_allocates_from_the_operators_one_heap():
    """The choice is lost if anything imports pyarrow before it is made."""
    code = (
        "from kueuebench.cli import main, operator; from kueuebench.controller import memory, processes;"
        "memory.share_one_heap(); import pyarrow; print(pyarrow.default_memory_pool().backend_name)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "system\n"
