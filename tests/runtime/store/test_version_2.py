"""A store of schema 0002 opens in every later release. The files in `version_2` never change.

In it, a response with logprobs has read a conversation, whose first item was then removed.
"""

import json
from pathlib import Path

import pytest

from tests.support import servers
from tests.support.dumps import CENTURY_DAYS, restore
from tests.support.harmony import final
from tests.support.responses import create

FILES = Path(__file__).with_name("version_2")
REPLIES = json.loads((FILES / "expected.json").read_bytes())
RESPONSE, _, CONVERSATION, _ = REPLIES.values()


@pytest.mark.slow
def test_a_server_returns_all_of_it_and_continues_from_it(engine, store_url):
    restore((FILES / "store.sql").read_text(encoding="utf-8"), store_url, "0002")
    with servers.attached(
        engine, "--store", store_url, "--api-key", "alice", "--retention-days", CENTURY_DAYS
    ) as server:
        http = server.http
        http.headers["Authorization"] = "Bearer alice"
        assert {path: http.get(path).json() for path in REPLIES} == REPLIES
        assert RESPONSE["output"][-1]["content"][0]["logprobs"]
        play = engine.stage(final("Yes."))
        create(http, play.marker, previous_response_id=RESPONSE["id"])
        create(http, play.marker, conversation=CONVERSATION["id"])
        assert ["removed later" in prompt for prompt in play.prompts] == [True, False]
        assert all("This one stays." in prompt and "In Münster." in prompt for prompt in play.prompts)
