"""A session keeps its date past midnight, on every API and replica."""

import contextlib
import re
import sys

import pytest

from tests.support import messages, servers, wire
from tests.support.harmony import call, final, think
from tests.support.responses import FIND, create, results, user

pytestmark = pytest.mark.slow
# Descant, with the date read from a file.
SCRIPT = """
import datetime, os, pathlib, runtime.prompting.dates, runtime.launch
runtime.prompting.dates.today = lambda: datetime.date(2031, 3, int(pathlib.Path(os.environ["DAY"]).read_text()))
runtime.launch.main()
"""
CALL, ANSWER = think("Hm.") + call("find", "{}"), think("So.") + final("Done.")
SHAPED = {"text": {"format": {"type": "json_schema", "name": "x", "schema": {"type": "object"}}}}


@pytest.fixture(scope="module")
def calendar(tmp_path_factory):
    return tmp_path_factory.mktemp("calendar") / "day"


@pytest.fixture(scope="module")
def replicas(engine, calendar):
    """They share a store."""
    flags = *servers.attach_flags(engine), "--store", f"sqlite:///{calendar.parent}/store.db"
    options = {"command": (sys.executable, "-c", SCRIPT), "env": {"DAY": str(calendar)}}
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(servers.started(*flags, **options)) for _ in range(2)]
        for server in started:
            server.wait_until_up()
        yield [server.http for server in started]


def on_chat(http, marker, history):
    history = history or [user(marker)]
    reply = wire.post(http, wire.CHAT, messages=history, tools=wire.tools("chat", "find")).json()["choices"][0][
        "message"
    ]
    answers = [{"role": "tool", "tool_call_id": each["id"], "content": "1"} for each in reply.get("tool_calls") or ()]
    return [*history, reply, *(answers or [user("More.")])]


def on_messages(http, marker, history):
    history = history or [user(marker)]
    reply = messages.create(http, history, tools=[messages.FIND])
    answers = [messages.result(block) for block in reply["content"] if block["type"] == "tool_use"]
    return [*history, messages.assistant(*reply["content"]), messages.user(*(answers or ["More."]))]


def on_responses(http, marker, history, **fields):
    history = history or [user(marker)]
    response = create(http, history, tools=FIND, **fields)
    return [*history, *response["output"], *(results(response) or [user("More.")])]


def on_stored_responses(http, marker, previous):
    given = (results(previous) or "More.") if previous else marker
    return create(http, given, tools=FIND, previous_response_id=previous and previous["id"])


def days_shown(play):
    return [int(re.search(r"Current date: 2031-03-(\d\d)", prompt)[1]) for prompt in play.prompts]


def run_session(engine, calendar, take_turn, output, servers_by_day):
    play, history = engine.stage(output, step=9), None
    for day, http in servers_by_day.items():
        calendar.write_text(str(day))
        history = take_turn(http, play.marker, history)
    return days_shown(play)


@pytest.mark.parametrize(
    ("take_turn", "output"),
    [
        *((api, CALL) for api in (on_chat, on_messages, on_responses, on_stored_responses)),
        *((api, ANSWER) for api in (on_messages, on_responses, on_stored_responses)),
    ],
)
def test_any_replica_keeps_the_date_until_the_session_has_rested_a_day(engine, calendar, replicas, take_turn, output):
    one, other = replicas
    days = run_session(engine, calendar, take_turn, output, {1: one, 2: other, 3: one, 5: other, 6: one})
    assert days == [1, 1, 1, 5, 5]


@pytest.mark.parametrize("take_turn", [on_chat, on_messages])
def test_one_server_knows_a_session_that_sends_no_id_back(engine, calendar, replicas, take_turn):
    days = run_session(engine, calendar, take_turn, final("Done."), dict.fromkeys([1, 2, 3, 5, 6], replicas[0]))
    assert days == [1, 1, 1, 5, 5]


def test_requests_that_only_begin_alike_get_todays_date(engine, calendar, replicas):
    play = engine.stage(ANSWER, step=9)
    examples = [user("2 + 2?"), {"role": "assistant", "content": "4"}]
    for day in 1, 2:
        calendar.write_text(str(day))
        for history in [user(play.marker)], [*examples, user(play.marker)]:
            wire.post(replicas[0], wire.CHAT, messages=history)
    assert days_shown(play) == [1, 1, 2, 2]


def test_a_format_that_comes_in_mid_loop_stays_there_on_any_replica(engine, calendar, replicas):
    calendar.write_text("1")
    play, history = engine.stage(CALL, step=9), None
    for http, fields in zip(replicas * 2, [{}, SHAPED, SHAPED, SHAPED], strict=True):
        history = on_responses(http, play.marker, history, **fields)
    assert all(later.startswith(earlier) for earlier, later in zip(play.prompts, play.prompts[1:], strict=False))
    assert [prompt.count("# Response Formats") for prompt in play.prompts] == [0, 1, 1, 1]


def test_a_stored_prompt_has_the_date_that_the_model_read(engine, replicas, calendar):
    play = engine.stage(ANSWER)
    calendar.write_text("1")
    response = create(replicas[0], play.marker)
    calendar.write_text("9")
    assert [replicas[1].get(f"{wire.RESPONSES}/{response['id']}/prompt").json()["text"]] == play.prompts
