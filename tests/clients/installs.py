"""Real clients, each in an environment of its own, at the versions that docs/clients.md names."""

import hashlib
import os
import subprocess
import sys

from tests.support import data
from tests.support.programs import program


def installed(command):
    """The folder that holds what a `pip install` or `npm install` line asks for."""
    manager, _, *packages = (word for word in command.split() if not word.startswith("--"))
    install = {"pip": _pip_install, "npm": _npm_install}[manager]
    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    return data.cached_folder(f"client-{manager}-{digest}", lambda folder: install(folder, packages))


def node():
    return program("node", "nodejs")


def run(command, home, **variables):
    """The client inherits no key, proxy, tracing setting or configuration from whoever runs the tests."""
    environment = {"PATH": os.defpath, "HOME": str(home), "PYTHONUTF8": "1"} | variables
    return subprocess.run(
        command, cwd=home, env=environment, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=120
    )


def _pip_install(folder, packages):
    data.uv("pip", "install", "--python", sys.executable, "--target", folder, *packages)


def _npm_install(folder, packages):
    options = "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--no-update-notifier"
    environment = os.environ | {"PATH": f"{node().parent}{os.pathsep}{os.environ['PATH']}"}
    command = [program("npm", "nodejs"), "install", "--prefix", folder, "--loglevel=error", *options, *packages]
    subprocess.run(command, env=environment, check=True)
