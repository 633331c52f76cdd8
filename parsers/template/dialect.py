"""What a chat template can do, found by rendering small conversations with it."""

import os.path
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from parsers.template.jinja import ChatTemplate, JsonText
from parsers.tokens.vocabulary import Vocabulary

THINK, END_THINK, CALL, END_CALL = "<think>", "</think>", "<tool_call>", "</tool_call>"
RESPONSE, END_RESPONSE = "<tool_response>", "</tool_response>"

_QUESTION = "probe-question"
_JSON_CALL = re.compile(rf'{CALL}\s*{{"name": ?"probe", ?"arguments": ?{{"a":1}}}}\s*{END_CALL}')


@dataclass(frozen=True)
class Dialect:
    wants_parts: bool
    """Content has to be a list of parts even when it is all text."""
    has_system: bool
    """A leading system message is written, and stays at the start as the conversation grows."""
    has_late_system: bool
    alternates: bool
    """Two user messages in a row are refused."""
    has_tools: bool
    """Tools, results, and calls in the JSON syntax are all written by the template."""
    has_response_tags: bool
    """The model knows `<tool_response>`. One that doesn't would copy the tags into its answer."""

    def content(self, text: str) -> str | list[Json]:
        return _content(text, self.wants_parts)


@dataclass(frozen=True)
class Opening:
    """The end of a prompt, where the model's turn starts."""

    text: str
    """All that follows the user's last words, such as `<|im_end|>\\n<|im_start|>assistant\\n<think>\\n`."""

    @property
    def is_thinking(self) -> bool:
        return THINK in self.text and not self.has_thought

    @property
    def has_thought(self) -> bool:
        """Templates switch thinking off by writing an empty thought."""
        return END_THINK in self.text


def probe_dialect(template: ChatTemplate) -> Dialect:
    def attempt(messages: list[Json], tools: list[Json] | None = None) -> str:
        try:
            return template.render(messages, tools, {})
        except InvalidRequestError:
            return ""

    def shows(as_parts: bool) -> bool:
        return _QUESTION in attempt([{"role": "user", "content": _content(_QUESTION, as_parts)}])

    wants_parts = not shows(as_parts=False) and shows(as_parts=True)

    def say(role: str, text: str) -> Json:
        return {"role": role, "content": _content(text, wants_parts)}

    system, user, answer = say("system", "probe-rule"), say("user", _QUESTION), say("assistant", "probe-answer")
    call = {"id": "probe0000", "type": "function", "function": {"name": "probe", "arguments": JsonText('{"a":1}')}}
    tool = {"name": "probe", "description": "probe-tool", "parameters": {"type": "object", "properties": {}}}
    loop = [user, say("assistant", "") | {"tool_calls": [call]}, say("tool", "probe-result")]
    with_tools = attempt(loop, [{"type": "function", "function": tool}])
    return Dialect(
        wants_parts=wants_parts,
        has_system="probe-rule" in attempt([system, user, answer, user]).partition("probe-answer")[0],
        has_late_system="probe-rule" in attempt([user, answer, system, user]).partition("probe-answer")[2],
        alternates=not attempt([user, user]),
        has_tools="probe-tool" in with_tools and "probe-result" in with_tools and bool(_JSON_CALL.search(with_tools)),
        has_response_tags=RESPONSE in template.source,
    )


def probe_opening(template: ChatTemplate, dialect: Dialect, variables: Mapping[str, Any]) -> Opening:
    prompt = template.render([{"role": "user", "content": dialect.content(_QUESTION)}], None, variables)
    return Opening(prompt.rpartition(_QUESTION)[2])


def probe_turn_start(
    template: ChatTemplate, dialect: Dialect, variables: Mapping[str, Any], vocabulary: Vocabulary
) -> tuple[str, str]:
    """What past and new turns both start with, from its last control token on, and what only a new turn adds."""
    turns = [("user", _QUESTION), ("assistant", "probe-answer"), ("user", "more")]
    history = template.render(
        [{"role": role, "content": dialect.content(text)} for role, text in turns], None, variables
    )
    past = history.partition(_QUESTION)[2].partition("probe-answer")[0].partition(THINK)[0].partition(END_THINK)[0]
    new = probe_opening(template, dialect, variables).text
    shared = os.path.commonprefix([past, new])  # noqa: RUF071 (text, not paths)
    anchor = "".join(vocabulary.control_pattern.split(shared)[-2:])
    return anchor, new[len(shared) :]


def _content(text: str, as_parts: bool) -> str | list[Json]:
    return [{"type": "text", "text": text}] if as_parts else text
