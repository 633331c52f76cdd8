"""Names the process that runs a response, so that one on the same machine can see at once that it has died."""

import functools
import os
from pathlib import Path

import psutil


@functools.cache
def _machine() -> str:
    """Process ids mean the same only within one boot and one PID namespace."""
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}.{os.stat('/proc/self/ns/pid').st_ino}"


def this_runner() -> str:
    return f"{_machine()}/{os.getpid()}"


def is_known_dead(runner: str) -> bool:
    machine, _, pid = runner.partition("/")
    try:
        return machine == _machine() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
