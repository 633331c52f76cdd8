"""Descant, or SGLang's own server, on the real engine and the tiny harmony checkpoint."""

import contextlib
import sys

from runtime.engine.devices import CPU_PLATFORM
from tests.support import checkpoints, o200k, servers

START_SECONDS = 600
CPU = ("--device", "cpu", "--sleep-on-idle")
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "CXX": "no-such-compiler"}


def harmony_flags():
    model = "--model-path", checkpoints.harmony(), "--served-model-name", "gpt-oss", "--dtype", "float32"
    return *model, *CPU, "--max-running-requests", 128  # SGLang's default would zero a table of a gigabyte at start.


def quick_start():
    """Flags for stock SGLang."""
    return "--tokenizer-path", checkpoints.quick_harmony_tokenizer()


def starting(*flags, env=None):
    return servers.started(*harmony_flags(), *flags, env=ENVIRONMENT | (env or {}))


@contextlib.contextmanager
def descant(*flags, env=None):
    with starting(*flags, env=env) as server:
        server.wait_until_up(seconds=START_SECONDS)
        yield server


@contextlib.contextmanager
def serving(folder, *flags, env=None):
    """Another checkpoint than the harmony one."""
    flags = "--model-path", folder, "--dtype", "float32", *CPU, "--max-running-requests", 16, *flags
    with servers.started(*flags, env=ENVIRONMENT | (env or {})) as server:
        server.wait_until_up(seconds=START_SECONDS)
        yield server


@contextlib.contextmanager
def stock(*flags, env=None):
    command = (sys.executable, "-m", "sglang.launch_server")
    needs = {"SGLANG_PLATFORM": CPU_PLATFORM, "TIKTOKEN_ENCODINGS_BASE": str(o200k.ranks_folder())}
    flags = (*harmony_flags(), "--log-level", "warning", *flags)
    with servers.started(*flags, command=command, env=ENVIRONMENT | needs | (env or {})) as server:
        server.wait_until_up("/health", START_SECONDS)
        yield server


def schedulers(server):
    return [child for child in server.process.children(recursive=True) if "scheduler" in " ".join(child.cmdline())]


def requests_in_engine(server):
    """As the scheduler reports them: running, queued, or waiting for a grammar."""
    return sum(server.metric(f"sglang:num_{state}_reqs") for state in ("running", "queue", "grammar_queue"))
