"""Servers as real processes, on loopback."""

import atexit
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import openai
import psutil
from prometheus_client.parser import text_string_to_metric_families

DESCANT = (sys.executable, "-m", "runtime.launch")


@dataclass
class Server:
    url: str
    process: psutil.Popen
    home: Path
    """Its XDG_DATA_HOME, which also holds its log."""
    http: httpx.Client

    def log(self):
        return (self.home / "log").read_text()

    def sdk(self, api_key="none"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=api_key, max_retries=0, http_client=client(self.url))

    def status(self, path):
        """None while nothing listens."""
        with contextlib.suppress(httpx.TransportError):
            return self.http.get(path).status_code

    def wait_until_up(self, probe="/ready", seconds=60):
        def is_up():
            assert self.process.poll() is None, f"the server exited:\n{self.log()[-6000:]}"
            return self.status(probe) == 200

        eventually(is_up, seconds)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def eventually(condition, seconds=10):
    """Returns the first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not so after {seconds} s"
        time.sleep(min(seconds / 500, 0.25))
    return value


def client(url):
    return httpx.Client(base_url=url, timeout=120, limits=httpx.Limits(keepalive_expiry=1), trust_env=False)


def free_port():
    """A port for a server to take later, which the kernel gives to nobody else until this process ends.

    SGLang binds its port only once the model is loaded, and by then a test in another worker could have drawn the
    same number. So a socket stays bound to it. That socket doesn't listen: connections are refused until a server is
    there, and a server may bind beside it with SO_REUSEADDR, which they all set.
    """
    holder = socket.socket()
    atexit.register(holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


@contextlib.contextmanager
def started(*flags, command=DESCANT, env=None, cwd=None, host="127.0.0.1", port=None):
    """Yields at once, without waiting for the server. At the end it kills the server and its children."""
    port = port or free_port()
    url, arguments = f"http://{host}:{port}", [*map(str, (*command, *flags)), "--port", str(port)]
    with tempfile.TemporaryDirectory() as home, open(Path(home) / "log", "wb") as log, client(url) as http:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("DESCANT", "TIKTOKEN"))}
        environment = inherited | {"HF_HUB_OFFLINE": "1", "XDG_DATA_HOME": home, "TMPDIR": home} | (env or {})
        process = psutil.Popen(
            arguments,
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            yield Server(url, process, Path(home), http)
        finally:
            family = [process, *process.children(recursive=True)] if process.poll() is None else []
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()


def attach_flags(engine):
    return "--engine-url", engine.url, "--model-path", engine.model_folder, "--served-model-name", "gpt-oss"


@contextlib.contextmanager
def attached(engine, *flags, env=None, limits=None):
    """Descant in front of a `ScriptedEngine`, ready for requests. `limits` replaces values in `runtime.limits`."""
    script = f"import runtime.launch, runtime.limits; vars(runtime.limits).update({limits}); runtime.launch.main()"
    command = (sys.executable, "-c", script) if limits else DESCANT
    with started(*attach_flags(engine), *flags, command=command, env=env) as server:
        server.wait_until_up()
        yield server
