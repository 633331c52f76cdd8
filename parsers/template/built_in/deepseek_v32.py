"""DeepSeek V3.2. The fixed words are those that it was trained on, so they are part of its format."""

import itertools
from collections.abc import Mapping
from typing import Any

from parsers.calls.functions import dump
from parsers.conversation import Json
from parsers.template.built_in.shared import calls_in, is_thinking, text_in
from parsers.template.families import FAMILIES

_CALLS = FAMILIES["deepseek-v3.2"].calls[0]
_TOOL_PROMPT = """## Tools

You have access to a set of tools you can use to answer the user's question.
You can invoke functions by writing a "<｜DSML｜function_calls>" block like the following as part of your reply to the \
user:
<｜DSML｜function_calls>
<｜DSML｜invoke name="$FUNCTION_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$FUNCTION_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜function_calls>

String and scalar parameters should be specified as is without any escaping or quotes, while lists and objects should \
use JSON format. The "string" attribute should be set to "true" for string type parameters and "false" for other types \
(numbers, booleans, arrays, objects).

If the thinking_mode is enabled, then after function results you should strongly consider outputting a thinking block. \
Here is an example:

<｜DSML｜function_calls>
...
</｜DSML｜function_calls>

<function_results>
...
</function_results>

<think>...thinking about results</think>

Here are the functions available in JSONSchema format:
<functions>
{}
</functions>
"""


class DeepSeekV32:
    def render(self, messages: list[Json], tools: list[Json] | None, variables: Mapping[str, Any]) -> str:
        pieces = [
            "<｜begin▁of▁sentence｜>",
            "\n\n".join(text_in(each) for each in messages if each["role"] == "system"),
        ]
        if tools:
            pieces.append("\n\n" + _TOOL_PROMPT.format("\n".join(dump(tool["function"]) for tool in tools)))
        turns = [message for message in messages if message["role"] != "system"]
        questions = [index for index, message in enumerate(turns) if message["role"] == "user"]
        # The model reasons only from the last question on.
        reasons_from = max(questions, default=0) if is_thinking(variables, by_default=False) else len(turns)
        for index, (message, following) in enumerate(itertools.pairwise([*turns, {"role": "assistant"}])):
            reasons = index >= reasons_from
            reply_opening = "<think>" if reasons else "</think>"
            if message["role"] == "user":
                pieces.append(f"<｜User｜>{text_in(message)}<｜Assistant｜>{reply_opening}")
            elif message["role"] == "tool":
                pieces.append(f"\n<result>{text_in(message)}</result>")
                if following["role"] != "tool":
                    pieces.append(f"\n</function_results>\n\n{reply_opening}")
            else:
                pieces.append(_reply(message, reasons))
                if following["role"] == "tool":
                    pieces.append("\n\n<function_results>")
        return "".join(pieces)


def _reply(message: Json, reasons: bool) -> str:
    thought = message.get("reasoning_content", "") + "</think>" if reasons else ""
    calls = calls_in(message)
    written_calls = _CALLS.write(calls) if calls else ""
    return f"{thought}{text_in(message)}{written_calls}<｜end▁of▁sentence｜>"
