"""A session that was recorded under schema 0005 opens in every later release. `version_5` never changes."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from runtime.generation.recorder import with_tokens
from runtime.store.recordings import RecordingStore
from runtime.tenants.tenant import owner_of_name
from tests.support.dumps import CENTURY_DAYS, restore

DUMP = (Path(__file__).with_name("version_5") / "store.sql").read_text(encoding="utf-8")


@pytest.fixture
def store_url(store_url):
    return restore(DUMP, store_url, "0005")


async def test_its_steps_have_their_tokens(database):
    store, owner = RecordingStore(database, CENTURY_DAYS * 86400, 1 << 30), owner_of_name("search")
    (session,) = await store.list_sessions(owner, "first-session", None, 2)
    _, (first, second) = await store.list_steps(owner, session["id"], None, 3)
    step = with_tokens(await store.get_step(owner, session["id"], second["id"]), SimpleNamespace(fingerprint="other"))
    assert (step["previous_step"], step["prompt"]["ids"]) == (first["id"], [200006, *range(1000, 1150)])
    assert [output["ids"] for output in step["outputs"]] == [[3], [5]]
    assert step["outputs"][1]["lead_in"]["pieces"] == ["[3]", "[4]"]
