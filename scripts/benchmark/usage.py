"""What a server's process tree has used, from Linux's own accounting."""

import time
from pathlib import Path
from typing import NamedTuple

import psutil


class CpuSeconds(NamedTuple):
    front_end: float
    """Every thread of every process, less the scheduler's main thread."""
    scheduler: float

    def since(self, start: "CpuSeconds") -> "CpuSeconds":
        return CpuSeconds(self.front_end - start.front_end, self.scheduler - start.scheduler)


def cpu_seconds(root: psutil.Process) -> CpuSeconds:
    tree = [root, *root.children(recursive=True)]
    # This is clock_getcpuclockid(3). It has nanoseconds where psutil has ticks, and it counts threads that ended.
    total = sum(time.clock_gettime_ns(~process.pid << 3 | 2) for process in tree)
    schedulers = [process.pid for process in tree if "scheduler" in " ".join(process.cmdline())]
    main_threads = sum(int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) for pid in schedulers)
    return CpuSeconds((total - main_threads) / 1e9, main_threads / 1e9)


def resident_bytes(root: psutil.Process) -> int:
    return sum(process.memory_info().rss for process in [root, *root.children(recursive=True)])
