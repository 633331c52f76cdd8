"""Kimi K3, in which everything is an element. The fixed words are those that it was trained on."""

import json
from collections.abc import Mapping
from typing import Any

from parsers.conversation import Json
from parsers.template.built_in.shared import calls_in, effort_word, is_thinking, text_in
from parsers.template.families import FAMILIES

_CALLS = FAMILIES["kimi-k3"].calls[0]
_TOOL_PROMPT = "# Tools\nHere are the available tools, described in JSONSchema.\n\n```json\n{}\n```"
_EFFORT_PROMPT = (
    "`thinking_effort` guides on how much to think in your thinking channel (not including the response channel), "
    "supported values include `low`, `medium`, `high`, and `max`.\nNow the system is invoked with `thinking_effort={}`."
)


class KimiK3:
    def render(self, messages: list[Json], tools: list[Json] | None, variables: Mapping[str, Any]) -> str:
        thinks = is_thinking(variables, by_default=True)
        pieces = []
        if tools:
            listing = json.dumps(tools, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
            pieces.append(_message(_TOOL_PROMPT.format(listing), role="system", type="tool-declare"))
        if thinks:
            effort = effort_word(variables, "thinking_effort", ("low", "high", "max")) or "max"
            pieces.append(_message(_EFFORT_PROMPT.format(effort), role="system", type="thinking-effort"))
        positions: dict[str, int] = {}
        for message in messages:
            if message["role"] == "assistant":
                positions = {call.id: position for position, call in enumerate(calls_in(message), start=1)}
                pieces.append(_message(_reply(message, thinks), role="assistant"))
            elif message["role"] == "tool":
                position = positions.get(message["tool_call_id"], 1)
                pieces.append(_message(text_in(message), role="tool", tool=message["name"], index=str(position)))
            else:
                name = {"name": message["name"]} if "name" in message else {}
                pieces.append(_message(text_in(message), role=message["role"], **name))
        pieces.append(_opening_tag("message", role="assistant") + _opening_tag("think" if thinks else "response"))
        return "".join(pieces)


def _reply(message: Json, thinks: bool) -> str:
    thought = _element("think", message.get("reasoning_content", "")) if thinks else ""
    calls = calls_in(message)
    written_calls = _CALLS.write(calls) if calls else ""
    return thought + _element("response", text_in(message)) + written_calls


def _message(body: str, **attributes: str) -> str:
    return _element("message", body, **attributes) + "<|end_of_msg|>"


def _element(tag: str, body: str, **attributes: str) -> str:
    return f"{_opening_tag(tag, **attributes)}{body}<|close|>{tag}<|sep|>"


def _opening_tag(tag: str, **attributes: str) -> str:
    escaped = {name: value.replace("&", "&amp;").replace('"', "&quot;") for name, value in attributes.items()}
    return f"<|open|>{tag}" + "".join(f' {name}="{value}"' for name, value in escaped.items()) + "<|sep|>"
