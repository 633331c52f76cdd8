"""Descant in an environment of its own."""

import contextlib
import sys
import tempfile
from pathlib import Path

from tests.support import data, pages


@contextlib.contextmanager
def folder():
    """On the file system of the environment, so that uv can link its gigabytes where it would copy them."""
    data.CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data.CACHE) as name:
        yield Path(name)


def descant(requirement, folder):
    """Returns the console script."""
    constraints = pages.ROOT / "constraints.txt"
    data.uv("venv", "--python", sys.executable, folder / "env")
    data.uv("pip", "install", "--python", folder / "env", "--constraints", constraints, requirement)
    return [folder / "env/bin/descant"]
