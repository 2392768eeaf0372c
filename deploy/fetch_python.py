"""Unpacks conda-forge's Python for a station: fetch_python.py VERSION MACHINE DIRECTORY CACHE.

bundle.sh runs this with whatever Python the system has.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def fetch_python(version: str, machine: str, directory: str, cache: str) -> None:
    platform = rattler.Subdir({"x86_64": "linux-64", "aarch64": "linux-aarch64"}[machine])
    debian_12 = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(release), rattler.BuildString("0")
        )
        for name, release in {"__glibc": "2.36", "__unix": "0"}.items()
    ]
    records = await rattler.solve(
        ["conda-forge"],
        [f"python {version}.* *_cp{version.replace('.', '')}"],
        gateway=rattler.Gateway(cache_dir=Path(cache)),
        platforms=[platform, "noarch"],
        virtual_packages=debian_12,
    )
    await rattler.install(
        records,
        directory,
        cache_dir=Path(cache),
        platform=platform,
        show_progress=False,
        alternative_target_prefix="/opt/thermart/current/python",
    )


asyncio.run(fetch_python(*sys.argv[1:]))
# Rattler's threads are still running, and can abort an interpreter that is shutting down.
os._exit(0)
