"""Renders a long history a stretch at a time, for a template that scans all messages for each one.

Such a template takes the square of a history's length, on every step of a tool loop. But what it writes for a stretch
of messages depends only on where that stands: after what role, before what role, and whether the turn is still open.
So stretches that start and end in the same kind of place are taken out, which leaves a short *outline*:

    history   system user call result [call result ... call result] [call result ...] call result
    outline   system user call result                                                 call result

The outline is rendered alone, and then with one stretch put back. The difference is that stretch's text, which is kept
for the next request. Start-up checks that this gives the template's own prompts.
"""

import hashlib
import os.path
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from parsers.conversation import Json
from parsers.interruption import stop_if_unwanted
from parsers.lru import SizedLru
from parsers.template import probes
from parsers.template.detection import Fit
from parsers.template.jinja import ChatTemplate
from parsers.template.prompter import Prompter, attempt

_STRETCH_MESSAGES = 16
_CACHE_BYTES = 64 << 20


class _Place(NamedTuple):
    """What a template can tell of the gap between two messages."""

    role_before: str
    role_after: str
    has_earlier_result: bool
    has_later_question: bool
    has_later_answer: bool


class _Stretch(NamedTuple):
    messages: list[Json]
    place: _Place
    position: int
    """How many of the outline's messages come before it."""


class _Insertion(NamedTuple):
    offset: int
    text: str
    hash_before: int
    """Of the outline's text up to the offset."""


class InStretches:
    def __init__(self, prompter: Prompter, stretch_messages: int = _STRETCH_MESSAGES) -> None:
        self._prompter = prompter
        self._stretch_messages = stretch_messages
        self._known: SizedLru[bytes, _Insertion] = SizedLru(_CACHE_BYTES)

    def render(self, messages: list[Json], tools: list[Json] | None, variables: Mapping[str, Any]) -> str:
        if len(messages) <= 2 * self._stretch_messages:
            return self._prompter.render(messages, tools, variables)
        outline, stretches = _take_apart(messages, self._stretch_messages)
        outline_text = prompt = self._prompter.render(outline, tools, variables)
        settings = hashlib.sha256(repr((tools, variables)).encode())
        # The last goes in first, so that the text before each offset is still the outline's.
        for stretch in reversed(stretches):
            digest = settings.copy()
            digest.update(repr(stretch).encode())
            insertion = self._known.get(digest.digest())
            if insertion is None or insertion.hash_before != hash(outline_text[: insertion.offset]):
                stop_if_unwanted()
                with_stretch = outline[: stretch.position] + stretch.messages + outline[stretch.position :]
                insertion = _difference(outline_text, self._prompter.render(with_stretch, tools, variables))
                if insertion is None:
                    return self._prompter.render(messages, tools, variables)
                self._known.put(digest.digest(), insertion, sys.getsizeof(insertion.text))
            prompt = prompt[: insertion.offset] + insertion.text + prompt[insertion.offset :]
        return prompt


def in_stretches_if_needed(prompter: Prompter, fit: Fit) -> Prompter:
    if not (isinstance(prompter, ChatTemplate) and prompter.rescans_messages):
        return prompter
    shape = fit.shape
    question, *step = shape.tool_loop(probes.shown_calls(fit.wire.family.calls[0]))
    step[0] |= {"reasoning_content": probes.THOUGHT}
    exchange = [question, shape.message("assistant", probes.ANSWER)]
    history = [*exchange * 4, question, *step * 4, exchange[1], question, *step * 4]
    trial = InStretches(prompter, stretch_messages=len(step))
    for length in range(len(history) - 3 * len(step), len(history) + 1, len(step)):
        arguments = history[:length], probes.DECLARATIONS
        if attempt(trial, *arguments) != attempt(prompter, *arguments):
            return prompter
    return InStretches(prompter)


def _take_apart(messages: list[Json], most: int) -> tuple[list[Json], list[_Stretch]]:
    """It works from the start, so as a history grows, its earlier stretches stay the same."""
    places = list(_places(messages))
    outline: list[Json] = []
    stretches: list[_Stretch] = []
    start = 0
    while start < len(messages):
        place = places[start]
        end = _end_of_stretch(messages, places, start, most) if place else None
        if place and end:
            stretches.append(_Stretch(messages[start:end], place, len(outline)))
            start = end
        else:
            outline.append(messages[start])
            start += 1
    return outline, stretches


def _end_of_stretch(messages: list[Json], places: list[_Place | None], start: int, most: int) -> int | None:
    """The last like place within `most` messages, or else the first beyond them, as after many parallel calls."""
    end = None
    for index in range(start + 1, len(messages)):
        is_beyond = index - start > most
        passed = messages[index - 1]
        if _stays_in_outline(passed) or (is_beyond and (end or passed["role"] != "tool")):
            break
        if places[index] == places[start]:
            end = index
    return end


def _places(messages: list[Json]) -> Iterator[_Place | None]:
    """The one before each message. No stretch starts inside a step, between a reply and its results."""
    roles = [message["role"] for message in messages]
    answers = [role == "assistant" and "tool_calls" not in each for role, each in zip(roles, messages, strict=True)]
    last_question = max((index for index, role in enumerate(roles) if role == "user"), default=-1)
    last_answer = max((index for index, is_answer in enumerate(answers) if is_answer), default=-1)
    has_reply = has_result = False
    for index, role in enumerate(roles):
        if has_reply and role != "tool":
            yield _Place(roles[index - 1], role, has_result, index <= last_question, index <= last_answer)
        else:
            yield None
        has_reply |= role == "assistant"
        has_result |= role == "tool"


def _stays_in_outline(message: Json) -> bool:
    """Templates gather system messages in one place, and number images."""
    content = message["content"]
    has_image = isinstance(content, list) and any(part["type"] != "text" for part in content)
    return has_image or message["role"] == "system"


def _difference(shorter: str, longer: str) -> _Insertion | None:
    """The earliest place at which one insertion makes the one of the other, if there is any."""
    added = len(longer) - len(shorter)
    if added < 0:
        return None
    shared_end = len(os.path.commonprefix([shorter[::-1], longer[::-1]]))  # noqa: RUF071
    offset = len(shorter) - shared_end
    if not longer.startswith(shorter[:offset]):
        return None
    return _Insertion(offset, longer[offset : offset + added], hash(shorter[:offset]))
