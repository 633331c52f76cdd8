"""Descant installs and serves from outside the checkout and its environment."""

import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import data, real_engine, servers, wire
from tests.support.harmony import final
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.sglang
ROOT = Path(__file__).parents[2]


def install(requirement, folder):
    """Returns the console script."""
    data.uv("venv", "--python", sys.executable, folder / "env")
    data.uv("pip", "install", "--python", folder / "env", "--constraints", ROOT / "constraints.txt", requirement)
    return [folder / "env/bin/descant"]


@pytest.fixture
def folder():
    """On the file system of the environment, so that uv can link its gigabytes where it would copy them."""
    data.CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data.CACHE) as name:
        yield Path(name)


def test_a_wheel_serves_on_the_embedded_engine(folder):
    data.uv("build", "--wheel", "--out-dir", folder, ROOT)
    command = install(next(folder.glob("*.whl")), folder)
    flags = "--model-path", data.smol_folder(), "--device", "cpu"
    compile_once = {"PYTHONDONTWRITEBYTECODE": ""}  # The scheduler imports what the front end has just compiled.
    with servers.started(*flags, command=command, env=compile_once, cwd=folder) as server:
        server.wait_until_up(seconds=real_engine.START_SECONDS)
        reply = wire.ask(server.http, "responses", "What is the capital of France?", temperature=0, max_output_tokens=8)
        assert "Paris" in reply.text
        assert server.status("/") == server.status("/playground/chat/turn.js") == 200


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_serves(folder):
    command = install(f"descant @ git+{ROOT.as_uri()}", folder)
    with (
        ScriptedEngine() as engine,
        servers.started(*servers.attach_flags(engine), command=command, cwd=folder) as server,
    ):
        server.wait_until_up()
        assert wire.ask(server.http, "responses", engine.stage(final("Hi.")).marker).text == "Hi."
