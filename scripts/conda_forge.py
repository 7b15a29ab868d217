"""Installs conda-forge packages into a folder, with no conda present."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


def install_packages(prefix: Path, packages: list[str]) -> None:
    async def solve_and_install() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(solve_and_install())


if __name__ == "__main__":
    install_packages(Path(sys.argv[1]).resolve(), sys.argv[2:])
    # rattler's threads outlive the call, so skip Python's shutdown, which they can crash.
    os._exit(0)
