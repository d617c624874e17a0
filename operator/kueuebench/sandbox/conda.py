"""Installs one conda-forge package: `python -m kueuebench.sandbox.conda SPEC PARTIAL FINAL DOWNLOADS`.

It is a process of its own so that it can be interrupted, and called from within an event loop.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def _install(spec: str, partial: Path, final: Path, downloads: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        target_prefix=partial,
        alternative_target_prefix=final,
        cache_dir=downloads / "packages",
        execute_link_scripts=False,
        show_progress=False,
    )


if __name__ == "__main__":
    try:
        asyncio.run(_install(sys.argv[1], *map(Path, sys.argv[2:])))
    except Exception as error:  # rattler's errors share no narrower base
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    # rattler's threads are still at work, and can crash an interpreter that shuts down in the ordinary way.
    os._exit(0)
