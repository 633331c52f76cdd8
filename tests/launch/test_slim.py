"""The slim front end, installed with the command in the docs."""

import re
import subprocess
import sys
import tomllib

import pytest

from tests.support import data, installs, pages, servers, wire
from tests.support.harmony import call, final
from tests.support.pages import ROOT
from tests.support.scripted_engine import ScriptedEngine

SLIM = (ROOT / "requirements-slim.txt").read_text().split()
NOTE = {
    "type": "object",
    "properties": {"note": {"type": "string"}},
    "required": ["note"],
    "additionalProperties": False,
}


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def test_its_list_has_the_whole_installs_versions_of_all_but_the_engines_packages():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(SLIM) <= set((ROOT / "constraints.txt").read_text().split())
    assert names(declared) - names(SLIM) == {"flashinfer-python", "ninja", "sglang", "torch", "transformers"}


@pytest.fixture(scope="module")
def programs():
    install = pages.code_blocks(pages.section("deployment.md", "A slim front end"))[0].splitlines()[0]
    with installs.folder() as folder:
        data.uv("venv", "--python", sys.executable, folder)
        data.uv("--directory", ROOT, *install.split(), "--python", folder)
        yield folder / "bin"


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["xgrammar", "llguidance"])
def test_it_serves_tools_and_a_schema(programs, backend, tmp_path):
    with (
        ScriptedEngine(grammar_backend=backend) as engine,
        servers.started(*servers.attach_flags(engine), command=[programs / "descant"], cwd=tmp_path) as server,
    ):
        server.wait_until_up()
        play = engine.stage(call("keep", '{"note":"Hi."}'))
        tools = wire.tools("responses", "keep", parameters=NOTE, strict=True)
        response = wire.post(server.http, wire.RESPONSES, input=play.marker, tools=tools).json()
        assert response["output"][-1]["arguments"] == '{"note":"Hi."}'
        assert server.http.get(f"{wire.RESPONSES}/{response['id']}").json() == response

        answer = engine.stage(final('{"note":"Hi."}'))
        shape = {"type": "json_schema", "json_schema": {"name": "note", "schema": NOTE}}
        assert wire.ask(server.http, "chat", answer.marker, response_format=shape).text == '{"note":"Hi."}'
        for each in play, answer:
            grammar = each.requests[0]["sampling_params"]["ebnf"]
            assert "note" in grammar and ("::=" in grammar) == (backend == "xgrammar")
        assert server.status("/") == 200


@pytest.mark.slow
def test_it_can_import_all_but_the_embedded_engine(programs, tmp_path):
    """A format, a tool or a store may be imported only when it is first used."""
    files = [file.relative_to(ROOT) for package in ("parsers", "runtime") for file in (ROOT / package).rglob("*.py")]
    modules = [".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files]
    left_out = "runtime.engine.cpu", "runtime.engine.internals", "runtime.store.migrations"
    imports = "\n".join(f"import {module}" for module in modules if not module.startswith(left_out))
    ran = subprocess.run([programs / "python", "-I", "-c", imports], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.slow
def test_without_an_engine_it_says_what_is_missing(programs, tmp_path):
    with servers.started("--tp-size", 2, command=[programs / "descant"], cwd=tmp_path) as server:
        assert server.process.wait(60) == 2
        assert "SGLang is not installed, so --engine-url" in server.log()
