"""Puts generated ids into a prompt, in place of the template's own spelling of those replies.

A tool loop's next prompt has to start with all that the engine has seen: the last prompt and the ids that followed it.
The template can't be relied on for that. It spells arguments its own way, and often opens a past reply otherwise than
a new one, as by leaving out `<think>`. So a stand-in for the reply is rendered, and then cut out:

    ...question<|im_end|>\\n<|im_start|>assistant\\n<tool_call>...PLACEHOLDER...</tool_call><|im_end|>...
               └───────────── anchor ────────────┘└──────────────── cut ────────────────┘

The cut starts where past and new replies stop being alike, and ends before the stop token. In its place go the rest of
a new reply's opening and the ids. Two small probes tell what those parts are.
"""

import os.path
from collections.abc import Callable
from dataclasses import dataclass

from parsers.template.messages import PLACEHOLDER, RepeatedReply
from parsers.template.wire import Wire
from parsers.tokens.markup import encode_markup
from parsers.tokens.vocabulary import TokenIds, token_ids


@dataclass(frozen=True)
class Seam:
    """How a reply joins the message before it."""

    anchor: str
    reopening: str
    """What a new reply's prompt has after the anchor."""
    controls: frozenset[str]
    """The control tokens that may stand between the anchor and the placeholder."""

    @classmethod
    def of(cls, new: str, past: str, wire: Wire) -> "Seam":
        """Both start after the words of the message before. `past` goes up to the placeholder."""
        pattern = wire.vocabulary.control_pattern
        shared = os.path.commonprefix([_before_thought(new, wire), _before_thought(past, wire)])  # noqa: RUF071
        # Before its first control token there may be text that a template adds to the last question only.
        first_control = pattern.search(shared)
        anchor = shared[first_control.start() :] if first_control else shared
        controls = pattern.findall(past[len(shared) :] + "".join(wire.thought))
        return cls(anchor, new[len(shared) :], frozenset(controls))


def splice(
    markup: str, repeats: list[RepeatedReply], seam_after: Callable[[str], Seam], wire: Wire, has_calls: bool
) -> TokenIds | None:
    """None if the template wrote something that the probes didn't foresee.

    `has_calls` says whether the stand-ins have calls, or only the placeholder for their text.
    """
    vocabulary = wire.vocabulary
    before, *followers = markup.split(PLACEHOLDER)
    if len(followers) != len(repeats):
        return None
    ids = token_ids()
    for repeat, after in zip(repeats, followers, strict=True):
        seam = seam_after(repeat.previous_role)
        if seam.anchor not in before or (has_calls and not seam.anchor):
            return None
        cut_start = before.rindex(seam.anchor) + len(seam.anchor)
        if not seam.controls.issuperset(vocabulary.control_pattern.findall(before, cut_start)):
            return None
        ids += encode_markup(before[:cut_start] + seam.reopening, vocabulary)
        ids.extend(repeat.transcript)
        stop = _first_stop_token(after, wire)
        if stop is not None and (has_calls or not after[:stop].strip()):
            ids.pop()  # The engine has not seen the stop token, and the template knows best which one belongs here.
            before = after[stop:]
        elif has_calls:
            return None
        else:
            before = after
    return ids + encode_markup(before, vocabulary)


def _before_thought(text: str, wire: Wire) -> str:
    """Whether a past reply shows an empty thought can depend on where it stands."""
    if wire.turn.between:
        return text
    for marker in filter(None, wire.thought):
        text = text.partition(marker.strip())[0]
    return text


def _first_stop_token(markup: str, wire: Wire) -> int | None:
    for found in wire.vocabulary.control_pattern.finditer(markup):
        if wire.vocabulary.controls[found[0]] in wire.stop_tokens:
            return found.start()
    return None
