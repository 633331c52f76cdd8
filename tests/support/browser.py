"""Chromium, driven by Playwright. It is the system's own: Playwright downloads no browser."""

import contextlib
import os
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

_NAMES = "chromium", "chromium-browser", "google-chrome"
_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_MISSING = (
    "The playground's tests need Chromium on PATH. Install it, as with `sudo apt-get install chromium`, "
    'or leave them out: make test ARGS="--ignore tests/playground"'
)


def chromium_path():
    """Root, as in CI, gets Debian's package if there is none."""
    if not _on_path() and os.geteuid() == 0 and shutil.which("apt-get"):
        _apt("update")
        _apt("install", "--yes", "--no-install-recommends", "chromium")
    return _on_path() or pytest.fail(_MISSING, pytrace=False)


@contextlib.contextmanager
def chromium():
    path = chromium_path()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*_OFFLINE, "--disable-gpu"])


def _on_path():
    return next(filter(None, map(shutil.which, _NAMES)), None)


def _apt(*arguments):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120", *arguments], env=environment, check=True)
