"""What a server's process tree has used, from Linux's own accounting."""

import operator
import time
from pathlib import Path
from typing import NamedTuple

import psutil


class CpuSeconds(NamedTuple):
    front_end: float
    """Every thread of every process, less the two below."""
    scheduler: float
    """The scheduler's main thread."""
    gloo: float
    """The threads that poll for other ranks, whether or not there is any work."""

    def since(self, start: "CpuSeconds") -> "CpuSeconds":
        return CpuSeconds(*map(operator.sub, self, start))


def cpu_seconds(root: psutil.Process) -> CpuSeconds:
    tree = [root, *root.children(recursive=True)]
    total = sum(map(process_seconds, tree))
    schedulers = [process.pid for process in tree if "scheduler" in " ".join(process.cmdline())]
    threads = [thread for pid in schedulers for thread in Path(f"/proc/{pid}/task").iterdir()]
    main = sum(_nanoseconds(thread) for thread in threads if int(thread.name) in schedulers)
    gloo = sum(_nanoseconds(thread) for thread in threads if (thread / "comm").read_text().startswith("gloo"))
    return CpuSeconds(total - (main + gloo) / 1e9, main / 1e9, gloo / 1e9)


def process_seconds(process: psutil.Process) -> float:
    """This is clock_getcpuclockid(3). It has nanoseconds where psutil has ticks, and it counts threads that ended."""
    return time.clock_gettime(~process.pid << 3 | 2)


def _nanoseconds(thread: Path) -> int:
    return int((thread / "schedstat").read_text().split()[0])


def resident_bytes(root: psutil.Process) -> int:
    return sum(process.memory_info().rss for process in [root, *root.children(recursive=True)])
