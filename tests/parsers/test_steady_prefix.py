"""What changes from one request of a session to the next leaves the start of the prompt alone, in every format."""

import datetime
import os.path
from dataclasses import replace

import pytest

from parsers.call_ids import Stamp, checksum_of, new_call_id, read_stamp
from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Instruction,
    OutputFormat,
    Speech,
    ToolChoice,
    ToolResult,
    User,
)
from parsers.format import FormatSettings
from parsers.registry import load_format
from tests.support.every_format import SETUPS
from tests.support.families import CASE, CASES, with_speed_marks
from tests.support.family_checks import TOOLS

DAY = datetime.date(2031, 3, 14)
CITY = OutputFormat({"type": "object", "properties": {"city_name": {"type": "string"}}}, "place", "Where it is.")
OPENING = [Instruction("system", "Be brief."), User(["FIRST"])]
SECOND_TURN = [*OPENING, Assistant([Speech("Yes.")]), User(["SECOND"])]
LOADERS = {setup.label: setup.load for setup in SETUPS}


@pytest.fixture(params=[*LOADERS, *with_speed_marks(CASES)])
def model(request):
    return LOADERS[request.param]() if request.param in LOADERS else request.param.model


def step(result, output_format=None):
    call = Call(new_call_id(Stamp(DAY, DAY, checksum_of(output_format))), TOOLS[0].name, "{}")
    return [Assistant([call]), ToolResult(call, [result])]


def prompt(model, messages, **fields):
    return model.vocabulary.decode(model.render(Conversation(messages, TOOLS, **fields)))


def shared(*prompts):
    return os.path.commonprefix(prompts)  # noqa: RUF071


def test_the_tool_choice_changes_nothing_up_to_the_reply(model):
    choices = ToolChoice(), ToolChoice("none"), ToolChoice("required", TOOLS[:1], parallel=False)
    assert "FIRST" in shared(*(prompt(model, OPENING, tool_choice=choice) for choice in choices))


@pytest.mark.parametrize("history", [SECOND_TURN, OPENING + step("SECOND")], ids=["question", "result"])
def test_a_new_format_is_shown_after_the_whole_history(model, history):
    shaped = prompt(model, history, output_format=CITY)
    assert "SECOND" in shared(prompt(model, history), shaped)
    assert shaped.count("city_name") == shaped.count("Where it is.") == 1


@pytest.mark.parametrize("start", [OPENING, SECOND_TURN, OPENING + step("EARLIER")], ids=["first", "later", "mid-loop"])
def test_a_format_stays_in_its_place_through_a_loop(model, start):
    loop = start + step("ONE", CITY)
    first, second, third = (prompt(model, each, output_format=CITY) for each in (start, loop, loop + step("TWO", CITY)))
    assert "city_name" in shared(first, second) and "ONE" in shared(second, third)
    assert third.count("city_name") == 1


def test_a_summary_is_not_asked_for_in_the_answers_format(model):
    assert prompt(model, SECOND_TURN, output_format=CITY, is_aside=True) == prompt(model, SECOND_TURN)


def test_only_a_models_own_place_for_a_format_comes_before_the_first_question(model):
    shaped = prompt(model, OPENING, output_format=CITY)
    has_own_place = model.name in ("harmony", "command3", "command4")
    assert (shaped.index("city_name") < shaped.index("FIRST")) == has_own_place


@pytest.mark.parametrize(
    "files",
    [lambda: LOADERS["harmony"]().files, lambda: LOADERS["json"]().files, CASE["mistral-small"].files],
    ids=["harmony", "llama3", "template"],
)
def test_a_prompt_has_the_sessions_date_unless_the_operator_pins_one(files):
    def shown(settings):
        return prompt(load_format(files(), settings), OPENING[1:], date=DAY)

    assert "2031" in shown(FormatSettings())
    assert "2031" not in shown(FormatSettings(date=datetime.date(2025, 1, 1)))


def test_an_id_carries_its_stamp_and_no_other_id_has_one():
    stamp = Stamp(DAY, DAY + datetime.timedelta(3), checksum_of(CITY))
    assert read_stamp(new_call_id(stamp)) == stamp and len(new_call_id(stamp)) <= 40  # OpenAI's limit.
    assert checksum_of(replace(CITY, name="other")) not in (0, stamp.format_checksum)
    assert [read_stamp(other) for other in ("", "call_1", new_call_id(None), f"call_{'a' * 32}")] == [None] * 4
