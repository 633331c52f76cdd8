"""The real sandbox. Its guards are tried only on files and listeners that these tests set up."""

import asyncio
import contextlib
import os
import socket

import psutil
import pytest

from runtime.errors import StartupError
from runtime.settings import Settings
from runtime.tools.outcome import ToolError
from runtime.tools.sandbox import container
from runtime.tools.sandbox.containers import Containers
from tests.support.tools import are_gone, path_with_bubblewrap, sandbox_processes

pytestmark = pytest.mark.slow


@pytest.fixture
async def opened(monkeypatch):
    monkeypatch.setenv("PATH", path_with_bubblewrap()["PATH"])
    async with contextlib.AsyncExitStack() as stack:

        async def open_with(**settings):
            containers = await Containers.open(Settings(**settings))
            stack.push_async_callback(containers.pool.close)
            return containers

        yield open_with
    assert sandbox_processes(psutil.Process()) == []


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_cells_run_as_in_a_notebook(opened):
    containers = await opened()
    cells = {
        "from fractions import Fraction\nx = Fraction(1, 3)": "",
        "print('größe'); x * 2": "größe\nFraction(2, 3)\n",
        "_ = open('note', 'w').write('kept')": "",
        "import os; _ = os.system('cat /mnt/data/note >&2')": "kept",
        "import numpy; int(numpy.arange(4).sum())": "6\n",
        "from multiprocessing import Pool\ndef f(n): return n + 1\nwith Pool(2) as p: print(p.map(f, [1]))": "[2]\n",
        "_ = os.write(1, b'\\xff')": "\ufffd",
        "_ = os.fork()": "",
        "": "",
    }
    assert {code: await containers.run("a", code) for code in cells} == cells
    assert "NameError" in await containers.run("b", "x")


async def test_an_error_is_shown_and_keeps_the_state(opened):
    containers = await opened()
    shown = await containers.run("a", "x = 1\nx / 0")
    assert shown.startswith('Traceback (most recent call last):\n  File "<cell 1>", line 2') and "x / 0" in shown
    for code, error in {"def": "SyntaxError", "input()": "EOFError", "raise SystemExit(3)": "SystemExit"}.items():
        assert error in await containers.run("a", code)
    assert await containers.run("a", "x") == "1\n"


async def test_the_code_sees_no_file_variable_process_or_listener_of_the_server(opened, tmp_path, monkeypatch):
    monkeypatch.setenv("DESCANT_TEST_SECRET", "sesame")
    (tmp_path / "secret").write_text("sesame")
    containers = await opened()
    assert "FileNotFoundError" in await containers.run("a", f"open({str(tmp_path / 'secret')!r})")
    assert await containers.run("a", f"import os; os.path.exists({__file__!r})") == "False\n"
    assert "sesame" not in await containers.run("a", "os.environ")
    assert "ProcessLookupError" in await containers.run("a", f"os.kill({os.getpid()}, 0)")
    assert await containers.run("a", "os.getuid() == 0") == "False\n"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()}, 5)"
        assert "ConnectionRefusedError" in await containers.run("a", connect)
    assert await containers.run("a", "[name for _, name in socket.if_nameindex()]") == "['lo']\n"
    writable = "[p for p in ('/', '/dev', '/usr/lib', os.path.dirname(os.__file__)) if os.access(p, os.W_OK)]"
    assert await containers.run("a", writable) == "[]\n"


async def test_memory_disk_and_processes_are_limited(opened):
    containers = await opened(sandbox_memory_mb=200, sandbox_disk_mb=1, sandbox_processes=8)
    assert "MemoryError" in await containers.run("a", "bytearray(300 << 20)")
    for disk in "/mnt/data", "/tmp", "/dev/shm":
        assert "No space left" in await containers.run("a", f"open('{disk}/big', 'wb').write(bytes(2 << 20))")
    assert "PermissionError" in await containers.run("a", "import os; os.memfd_create('uncounted')")
    spawn = "import subprocess\nrunning = []\nfor _ in range(20): running.append(subprocess.Popen(['sleep', '60']))"
    assert "BlockingIOError" in await containers.run("a", spawn)
    assert 0 < int(await containers.run("a", "len(running)")) < 8
    assert await containers.run("b", "import os; os.system('true')") == "0\n"


async def test_pages_that_processes_share_count_once(opened):
    containers = await opened(sandbox_memory_mb=400)
    await containers.run("a", "import time; from multiprocessing import Pool; shared = b'x' * (120 << 20)")
    assert await containers.run("a", "with Pool(4) as pool: print(len(pool.map(time.sleep, [0.6] * 4)))") == "4\n"


FOUR_HUNGRY_PROCESSES = "import os, time\nos.fork(); os.fork()\nheld = b'x' * (70 << 20)\ntime.sleep(60)"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (FOUR_HUNGRY_PROCESSES, "more than 200 MiB of memory"),
        ("for _ in range(20): print('x' * (1 << 20))", "printing more than 16 MiB"),
        ("for n in range(200): open(str(n), 'w').close()", "more than 100 files"),
        ("import os; print('last words'); os._exit(1)", "last words\n\nThe code ended its Python process"),
    ],
    ids=["memory", "output", "files", "exit"],
)
async def test_a_kernel_that_is_lost_says_why_and_is_replaced(opened, monkeypatch, code, reason):
    monkeypatch.setattr(container, "MAX_SANDBOX_FILES", 100)
    containers = await opened(sandbox_memory_mb=200)
    await containers.run("a", "x = 1")
    with pytest.raises(ToolError, match=reason):
        await containers.run("a", code)
    assert sandbox_processes(psutil.Process()) == []
    assert "NameError" in await containers.run("a", "x")


async def test_slow_code_is_interrupted_and_then_killed(opened, monkeypatch):
    containers = await opened(tool_seconds=0.3)
    assert "interrupted after 0.3 seconds" in await containers.run("a", "import time; x = 1; time.sleep(60)")
    assert await containers.run("a", "x") == "1\n"
    monkeypatch.setattr(container, "GRACE_SECONDS", 0.1)
    with pytest.raises(ToolError, match="killed after"):
        await containers.run("a", "import signal; signal.alarm(0); time.sleep(60)")


async def test_processes_stand_still_between_cells_and_die_with_a_cancel(opened):
    containers = await opened()
    await containers.run("a", "import subprocess; _ = subprocess.Popen(['sleep', '60'], start_new_session=True)")
    processes = sandbox_processes(psutil.Process())
    (sleeper,) = (process for process in processes if process.name() == "sleep")
    await until(lambda: sleeper.status() == psutil.STATUS_STOPPED)
    cell = asyncio.create_task(containers.run("a", "import time; time.sleep(60)"))
    await until(lambda: sleeper.status() != psutil.STATUS_STOPPED)
    cell.cancel()
    await asyncio.wait([cell])
    await until(lambda: are_gone(processes))


async def test_a_sandbox_that_wakes_between_cells_is_killed(opened, monkeypatch):
    monkeypatch.setattr(container, "_IDLE_WATCH_SECONDS", 0.05)
    containers = await opened()
    await containers.run("a", "")
    processes = sandbox_processes(psutil.Process())
    processes[-1].resume()
    await until(lambda: are_gone(processes))
    with pytest.raises(ToolError, match="variables and files are gone"):
        await containers.run("a", "")
    assert await containers.run("a", "1") == "1\n"


async def test_containers_expire_and_the_idlest_gives_up_its_place(opened):
    containers = await opened(sandbox_containers=2)
    for key in "abac":
        await containers.run(key, "")
    assert [key for key in "abc" if key in containers.pool] == ["a", "c"]
    busy = [asyncio.create_task(containers.run(key, "import time; time.sleep(60)")) for key in "ac"]
    await asyncio.sleep(0)
    with pytest.raises(ToolError, match="are busy"):
        await containers.run("b", "")
    for task in busy:
        task.cancel()
    await asyncio.wait(busy)
    await containers.pool.close()

    short_lived = await opened(tool_idle_seconds=0.05)
    await short_lived.run("a", "")
    await until(lambda: "a" not in short_lived.pool and not sandbox_processes(psutil.Process()))


async def test_without_isolation_the_start_fails_and_says_why(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StartupError, match="no bwrap on PATH"):
        await Containers.open(Settings())
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2\nexit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(StartupError, match="can't isolate code here: bwrap: No permissions to create a new namespace"):
        await Containers.open(Settings())
    with pytest.raises(StartupError, match="does not run as Python"):
        await Containers.open(Settings(sandbox_interpreter=str(tmp_path / "none")))
