"""One sandbox's state: a kernel that starts with the first cell, and is watched from outside while a cell runs.

A cell that raises, or that the kernel interrupts at the time limit, leaves the variables as they are. Whatever else
goes wrong kills every process of the sandbox, and the next cell gets a new kernel. Between cells the processes are
stopped, so that what a cell left running costs no time. A sandbox in which one wakes up again is killed.
"""

import asyncio
import contextlib
import os
import secrets
import signal
import socket
from collections.abc import Callable
from pathlib import Path

import orjson
import psutil

from runtime.limits import MAX_SANDBOX_FILES, MAX_SANDBOX_PRINTED_BYTES
from runtime.settings import Settings
from runtime.tools.outcome import ToolError
from runtime.tools.sandbox.jail import DISKS, Jail

GRACE_SECONDS = 2
"""Past the time limit, for the kernel to interrupt the cell itself."""
START_SECONDS = 20
_WATCH_SECONDS = 0.25
_IDLE_WATCH_SECONDS = 5


class _KernelLostError(Exception):
    """The message says why, as the end of a sentence about the code."""


class Container:
    def __init__(self, jail: Jail, settings: Settings) -> None:
        self._jail = jail
        self._settings = settings
        self._kernel: _Kernel | None = None

    async def run(self, code: str) -> str:
        """What the code printed. Raises `ToolError` if it had to be killed. A cancel kills it too."""
        printed = bytearray()
        try:
            if self._kernel is None:
                self._kernel = _Kernel(self._jail, self._settings.sandbox_memory_mb)
                await self._kernel.connect(printed)
            await self._kernel.run(code, printed, self._settings.tool_seconds + GRACE_SECONDS)
        except _KernelLostError as lost:
            await self.close()
            note = f"The code {lost}. Its variables and files are gone."
            raise ToolError(f"{printed.decode(errors='replace')}\n{note}".lstrip()) from None
        except BaseException:
            await self.close()
            raise
        return printed.decode(errors="replace")

    async def close(self) -> None:
        kernel = self._kernel
        self._kernel = None
        if kernel:
            await kernel.kill()


class _Kernel:
    def __init__(self, jail: Jail, memory_mb: int) -> None:
        self._memory_mb = memory_mb
        self._channel, inner_end = socket.socketpair()
        self._channel.setblocking(False)
        with inner_end:
            self._bubblewrap = jail.start_kernel(inner_end)
        self._init: psutil.Process | None = None
        """Process 1 of the sandbox. All the others descend from it, and die with it."""
        self._stopped: list[psutil.Process] = []
        self._idle_watch: asyncio.Task[None] | None = None

    async def connect(self, printed: bytearray) -> None:
        """If bubblewrap fails, its reason is in `printed`."""
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._exchange("", printed)
        except (TimeoutError, _KernelLostError):
            raise _KernelLostError("did not run, because the sandbox could not start") from None
        (self._init,) = await asyncio.to_thread(psutil.Process(self._bubblewrap.pid).children)
        for process in await asyncio.to_thread(self._processes):
            _offer_to_oom_killer(process)

    async def run(self, code: str, printed: bytearray, seconds: float) -> None:
        self._end_idle_watch()
        _signal(self._stopped, signal.SIGCONT)
        exchange = asyncio.create_task(self._exchange(code, printed))
        try:
            async with asyncio.timeout(seconds):
                while not exchange.done():
                    await asyncio.wait([exchange], timeout=_WATCH_SECONDS)
                    await asyncio.to_thread(self._check_usage)
            exchange.result()
        except TimeoutError:
            raise _KernelLostError(f"was killed after {seconds:g} seconds") from None
        finally:
            exchange.cancel()
            await asyncio.gather(exchange, return_exceptions=True)
        await asyncio.to_thread(self._stop_all)
        self._idle_watch = asyncio.create_task(self._kill_if_it_wakes())

    async def kill(self) -> None:
        self._end_idle_watch()
        if self._init:
            _signal([self._init], signal.SIGKILL)
        else:
            self._bubblewrap.kill()
        self._channel.close()
        await asyncio.to_thread(self._bubblewrap.wait)

    async def _exchange(self, code: str, printed: bytearray) -> None:
        event_loop = asyncio.get_running_loop()
        end_mark = secrets.token_hex(16)
        with contextlib.suppress(ConnectionError):  # Reading tells more about a kernel that is gone.
            await event_loop.sock_sendall(self._channel, orjson.dumps({"code": code, "end_mark": end_mark}) + b"\n")
        with contextlib.suppress(ConnectionError):
            while received := await event_loop.sock_recv(self._channel, 1 << 16):
                search_start = max(len(printed) - len(end_mark), 0)
                printed += received
                end = printed.find(end_mark.encode(), search_start)
                if end >= 0:
                    del printed[end:]
                    return
                if len(printed) > MAX_SANDBOX_PRINTED_BYTES:
                    raise _KernelLostError(f"was killed for printing more than {MAX_SANDBOX_PRINTED_BYTES >> 20} MiB")
                await asyncio.sleep(0)  # A read that finds data doesn't let the streams run.
        raise _KernelLostError("ended its Python process")

    async def _kill_if_it_wakes(self) -> None:
        """A cell can arrange for a SIGCONT, as by a timer, and would then run with nobody to check time and memory."""
        assert self._init
        while True:
            await asyncio.sleep(_IDLE_WATCH_SECONDS)
            if await asyncio.to_thread(self._is_awake):
                _signal([self._init], signal.SIGKILL)
                return

    def _end_idle_watch(self) -> None:
        if self._idle_watch:
            self._idle_watch.cancel()
            self._idle_watch = None

    def _is_awake(self) -> bool:
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING):
                    return True
        return False

    def _processes(self) -> list[psutil.Process]:
        assert self._init
        try:
            return self._init.children(recursive=True)
        except psutil.NoSuchProcess:
            return []

    def _check_usage(self) -> None:
        """The kernel's own limits hold for each process alone, and a disk's size leaves out empty files."""
        assert self._init
        # The resident size is quick to read, but counts a shared page once for each process. The proportional size is
        # read twice, since it is too large if a process ends meanwhile and leaves its share to the others.
        sizes = _resident_size, _proportional_size, _proportional_size
        if all(self._total(size) > self._memory_mb << 20 for size in sizes):
            raise _KernelLostError(f"was killed for using more than {self._memory_mb} MiB of memory")
        with contextlib.suppress(OSError):  # The sandbox has just ended.
            disks = [os.statvfs(f"/proc/{self._init.pid}/root{disk}") for disk in DISKS]
            if sum(disk.f_files - disk.f_ffree for disk in disks) > MAX_SANDBOX_FILES:
                raise _KernelLostError(f"was killed for making more than {MAX_SANDBOX_FILES} files")

    def _total(self, size: Callable[[psutil.Process], int]) -> int:
        total = 0
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += size(process)
        return total

    def _stop_all(self) -> None:
        """A process may fork just before it stops, so this looks again until it finds no new one."""
        self._stopped = []
        for _ in range(10):
            running = [process for process in self._processes() if process not in self._stopped]
            if not running:
                return
            _signal(running, signal.SIGSTOP)
            self._stopped += running
        raise _KernelLostError("was killed because it kept starting processes")


def _resident_size(process: psutil.Process) -> int:
    return int(process.memory_info().rss)


def _proportional_size(process: psutil.Process) -> int:
    try:
        return int(process.memory_full_info().pss)
    except psutil.AccessDenied:  # A server that is root needs CAP_SYS_PTRACE to read it.
        return _resident_size(process)


def _signal(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _offer_to_oom_killer(process: psutil.Process) -> None:
    """When the host runs out of memory, a sandbox should go before the engine does."""
    with contextlib.suppress(OSError):
        Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
