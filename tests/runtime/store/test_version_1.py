"""What a released version stored or sealed opens in every later one. The files in `version_1` never change."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from parsers.conversation import Call, Speech, Thought
from parsers.errors import InvalidRequestError
from runtime.prompting.records import from_record
from runtime.prompting.sealing import Sealer
from runtime.store.responses import ResponseStore
from tests.support import servers
from tests.support.dumps import CENTURY_DAYS, restore
from tests.support.harmony import final
from tests.support.responses import create, results, resume, user

FILES = Path(__file__).with_name("version_1")
DUMP = (FILES / "store.sql").read_text(encoding="utf-8")
SEALED = (FILES / "sealed.txt").read_text().strip()
EXPECTED = json.loads((FILES / "expected.json").read_bytes())
FIRST, SECOND, _, CONVERSATION, _ = EXPECTED["replies"].values()
KEY, ALICE = "a-test-key-that-protects-nothing", "b47c6891ce2816586eef5181f8f36fe7"


def harmony(fingerprint="8bf3b1a589019c91"):
    return SimpleNamespace(name="harmony", vocabulary=SimpleNamespace(fingerprint=fingerprint))


@pytest.fixture
def store_url(store_url):
    """The store as version 1 left it."""
    return restore(DUMP, store_url, "0001")


def assert_is_the_reply(record):
    step = from_record(record, harmony())
    called = Call(FIRST["output"][2]["call_id"], "find", '{ "q":"Münster" }', "maps")
    assert step.parts == [Thought("Look up Münster."), Speech("One moment."), called]
    assert list(step.transcript) == EXPECTED["generated_ids"]


def unsealed():
    return json.loads(Sealer(["a newer key", KEY], find_secret=None).open(ALICE, SEALED, "field"))


def test_sealed_reasoning_opens_whole():
    content = unsealed()
    assert content["text"] == "Look up Münster."
    assert_is_the_reply(content["record"])


async def test_a_stored_step_opens_whole(database):
    store = ResponseStore(database, CENTURY_DAYS * 86400)
    history = await store.history(await store.find(ALICE, SECOND["id"]))
    (record,) = (entry.record for entry in history.unpack().entries if entry.record)
    assert_is_the_reply(record)


def test_another_model_takes_the_reasoning_but_not_the_ids():
    step = from_record(unsealed()["record"], harmony("another"))
    assert (step.reasoning, step.transcript) == ("Look up Münster.", None)


def test_a_step_in_a_later_version_is_a_clear_error():
    with pytest.raises(InvalidRequestError, match=r"a later Descant.*version 2"):
        from_record({"version": 2}, harmony())


@pytest.mark.slow
def test_a_server_returns_all_of_it_and_continues_from_it(engine, store_url):
    flags = "--store", store_url, "--api-key", "alice", "--retention-days", CENTURY_DAYS
    with servers.attached(engine, *flags) as server:
        http = server.http
        http.headers["Authorization"] = "Bearer alice"
        assert {path: http.get(path).json() for path in EXPECTED["replies"]} == EXPECTED["replies"]
        assert resume(http, SECOND["id"]) == EXPECTED["events"]
        play = engine.stage(final("Yes."))
        result = results(FIRST, play.marker)
        create(http, result, previous_response_id=FIRST["id"])
        create(http, result, conversation=CONVERSATION["id"])
        create(http, [user("Hi."), {"type": "reasoning", "encrypted_content": SEALED}, *FIRST["output"][1:], *result])
        assert ["analysis<|message|>Look up Münster.<|end|>" in prompt for prompt in play.prompts] == [True] * 3
