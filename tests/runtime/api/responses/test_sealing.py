import base64
import json

import pytest

from parsers.errors import InvalidRequestError
from runtime.errors import StartupError
from runtime.prompting.sealing import Sealer
from runtime.store.keys import own_key
from tests.support.harmony import final, think
from tests.support.responses import SEALED, create, refusal, user
from tests.support.wire import RESPONSES

OLD, NEW = "o" * 32, "n" * 32
CONTENT = {"text": "MY-PLAN", "record": None}


def sealer(*secrets):
    async def find_nothing(_):
        return None

    return Sealer(secrets, find_nothing)


def test_sealing_hides_the_text_and_never_repeats():
    first, second = (sealer(OLD).seal("owner", CONTENT) for _ in range(2))
    assert first != second and b"MY-PLAN" not in base64.urlsafe_b64decode(first.rpartition(".")[2])


async def opened(sealer, owner, sealed, param):
    await sealer.fetch_keys([sealed])
    return json.loads(sealer.open(owner, sealed, param))


async def test_rotation_seals_with_the_first_key_and_opens_with_any():
    old, new = sealer(OLD, NEW).seal("owner", CONTENT), sealer(NEW, OLD).seal("owner", CONTENT)
    assert await opened(sealer(NEW, OLD), "owner", old, "field") == CONTENT
    assert await opened(sealer(OLD, NEW), "owner", new, "field") == CONTENT
    with pytest.raises(InvalidRequestError, match="does not have the key"):
        await opened(sealer(NEW), "owner", old, "field")


async def test_any_changed_or_missing_byte_is_refused():
    header, _, encoded = sealer(OLD).seal("owner", CONTENT).rpartition(".")
    payload = base64.urlsafe_b64decode(encoded)
    for at in range(1, len(payload) + 1):
        for broken in payload[: at - 1] + bytes([payload[at - 1] ^ 1]) + payload[at:], payload[at:]:
            with pytest.raises(InvalidRequestError, match="can't be opened"):
                await opened(sealer(OLD), "owner", f"{header}.{base64.urlsafe_b64encode(broken).decode()}", "field")


@pytest.mark.parametrize(
    ("sealed", "reason"),
    [("gAAAAABo", "not made by Descant"), ("dsc1.x.y", "not made by Descant"), ("dsc2.x.y", "by a later Descant")],
)
def test_a_foreign_value_is_a_400_that_says_why(http, sealed, reason):
    reply = http.post(RESPONSES, json={"input": [user("Hi."), {"type": "reasoning", "encrypted_content": sealed}]})
    assert refusal(reply) == (400, "invalid_encrypted_content", "input[1].encrypted_content")
    assert reason in reply.json()["error"]["message"]


def test_reasoning_is_sealed_on_request_or_where_nothing_is_stored(engine, http):
    marker = engine.stage(think() + final("Yes.")).marker
    assert "encrypted_content" not in create(http, marker)["output"][0]
    for body in {"include": SEALED["include"]}, {"store": False}:
        assert create(http, marker, **body)["output"][0]["encrypted_content"].startswith("dsc1.")


def test_an_unconfigured_key_is_made_once_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert own_key() == own_key() and len(own_key()) == 64
    (tmp_path / "descant" / "sealing.key").write_text("\n")
    with pytest.raises(StartupError, match="is empty"):
        own_key()
