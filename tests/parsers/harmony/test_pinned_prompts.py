"""Whole prompts, pinned in the `prompts` folder. The files break the line before each `<|start|>`, for reading."""

from pathlib import Path

import pytest

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Instruction,
    OutputFormat,
    Speech,
    Thought,
    Tool,
    ToolGrammar,
    ToolResult,
    User,
)

CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Its name."}}, "required": ["city"]}
WEATHER = Tool("get_weather", "Gets the weather in a city.", CITY)
CALL = Call("call_1", "get_weather", '{"city":"Münster"}')
BOOKING = {
    "type": "object",
    "properties": {
        "seat": {"$ref": "#/$defs/Seat"},
        "note": {"anyOf": [{"type": "string", "description": "For the crew."}, {"type": "null"}], "default": None},
        "when": {
            "anyOf": [
                {"const": "now", "description": "The next train."},
                {"type": "integer", "description": "A Unix time."},
            ]
        },
    },
    "required": ["seat"],
    "$defs": {"Seat": {"enum": ["window", "aisle"], "description": "Where to sit."}},
}
CONVERSATIONS = {
    "question": Conversation([Instruction("system", "Be brief."), User(["What is 6 times 7?"])], effort="high"),
    "tool_loop": Conversation(
        [
            User(["Hello."]),
            Assistant([Thought("A finished turn loses this."), Speech("Hello!")]),
            User(["Do I need a coat in Münster?"]),
            Assistant([Thought("The open turn keeps this."), Speech("I'll look."), CALL]),
            ToolResult(CALL, ["Rain, 8 °C"]),
        ],
        [WEATHER],
    ),
    "tools_and_format": Conversation(
        [User(["Book a seat."])],
        [
            Tool("book", "Books a seat.", BOOKING, namespace="rail", namespace_description="Trains."),
            Tool("dial", "Calls a number.", raw=True, grammar=ToolGrammar("regex", "[0-9]+")),
        ],
        output_format=OutputFormat(CITY, "destination", "Where the trip ends."),
    ),
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_prompt_is_as_pinned(harmony, name):
    prompt = harmony.vocabulary.decode(harmony.render(CONVERSATIONS[name]))
    pinned = (Path(__file__).parent / "prompts" / f"{name}.txt").read_text("utf-8")
    assert prompt == pinned.removesuffix("\n").replace("\n<|start|>", "<|start|>")
