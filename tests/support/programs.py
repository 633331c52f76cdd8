"""Programs that tests run. Each is found on PATH, or else installed from conda-forge into the environment."""

import asyncio
import fcntl
import shutil
from pathlib import Path

import rattler

from tests.support.data import CACHE


def program(name, package=None):
    return Path(shutil.which(name) or conda_prefix(package or name) / "bin" / name)


def conda_prefix(package):
    """A conda environment can't be moved once made, so it is built in place, under a lock."""
    prefix = CACHE / f"conda-{package}"
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / f"conda-{package}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            asyncio.run(install(package, prefix))
            (prefix / "complete").touch()
    return prefix


async def install(package, prefix):
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)
