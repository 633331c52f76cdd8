"""Descant installs from a git URL. `test_default_model` runs its wheel."""

import pytest

from tests.support import installs, servers, wire
from tests.support.harmony import final
from tests.support.pages import ROOT
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_serves():
    with installs.folder() as folder, ScriptedEngine() as engine:
        command = installs.descant(f"descant @ git+{ROOT.as_uri()}", folder)
        with servers.started(*servers.attach_flags(engine), command=command, cwd=folder) as server:
            server.wait_until_up()
            assert wire.ask(server.http, "responses", engine.stage(final("Hi.")).marker).text == "Hi."
