"""The prompt's cost for the next step of a tool loop, in every format and family, at two lengths of the loop.

It renders in this process. The template families have the tests' small vocabularies.
"""

import statistics
import time
from collections.abc import Mapping
from typing import Any

from parsers.conversation import Assistant, Call, Conversation, Instruction, Message, Thought, Tool, ToolResult, User
from parsers.format import Format
from scripts.benchmark.measures import SENTENCE, Figures
from tests.support.every_format import SETUPS
from tests.support.families import CASES

_SHORT, _LONG, _STEPS = 100, 400, 16
_LABELS = ("harmony", "json", "command3", "command4")
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": "A file."}}, "required": ["path"]}
_TOOLS = [Tool(f"read_{number}", SENTENCE, _SCHEMA) for number in range(10)]


def measure_loops() -> dict[str, Figures]:
    formats = {setup.format_name: _measure(setup.load(), {}) for setup in SETUPS if setup.label in _LABELS}
    return formats | {case.label: _measure(case.model, case.options) for case in CASES}


def _measure(model: Format, options: Mapping[str, Any]) -> Figures:
    def cost(calls: int, session: str) -> float:
        conversation = Conversation(_loop(calls, session), _TOOLS, options=options)
        start = time.thread_time()
        model.render(conversation)
        return (time.thread_time() - start) * 1000

    # The two loops take turns, since a machine's speed drifts. Their first prompts only fill the caches.
    lengths = _SHORT, _LONG
    _, *steps = [{calls: cost(calls + step, f"session {calls}") for calls in lengths} for step in range(_STEPS + 1)]
    short, long = (statistics.median(step[calls] for step in steps) for calls in lengths)
    return {f"{_SHORT}_ms": short, f"{_LONG}_ms": long, "ratio": long / short}


def _loop(calls: int, session: str) -> list[Message]:
    messages: list[Message] = [Instruction("system", SENTENCE * 20), User([f"Begin {session}."])]
    for number in range(calls):
        call = Call(f"call_{number}", "read_0", f'{{"path": "{session}/{number}.py"}}')
        messages.append(Assistant([Thought(f"Step {number} of {session}. {SENTENCE}"), call]))
        messages.append(ToolResult(call, [f"File {number} of {session}: {SENTENCE * 10}"]))
    return messages
