"""A family's row, bound to one model's vocabulary. It is made once, and all that model's parsers share it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from parsers.calls.reader import CallReader
from parsers.errors import UnsupportedModelError
from parsers.format import ModelFiles
from parsers.reading.cursor import Phrase
from parsers.reading.markers import Markers
from parsers.template.family import THINK, Family, Frame, Turn


class Wire:
    def __init__(self, family: Family, files: ModelFiles) -> None:
        self.vocabulary = files.vocabulary
        controls = self.vocabulary.controls
        for token in family.needed_tokens():
            if token not in controls:
                raise UnsupportedModelError(f"the {family.name} format needs a {token} token, which the model lacks")
        self.family = family
        self.turn = _with_known_thought(family.turn, files)
        self.thought = self.turn.thought or Frame()
        self.markers = Markers(self.vocabulary, [*family.strings(), *self.turn.strings()])
        self.can_think = _is_known(self.thought.opening, files) or _is_known(self.thought.closing, files)
        """If not, reasoning is still read, but a grammar leaves no room for it."""

        stops = {controls[name] for name in family.stops if name in controls}
        between = {controls[name] for name in self.vocabulary.control_pattern.findall(self.turn.between)}
        self.stop_tokens = (files.eos_tokens | stops) - between

        self.readers = [CallReader(syntax, self.markers) for syntax in family.calls]
        self.slip_readers = [CallReader(syntax, self.markers) for syntax in family.slips]
        self.message_starts = re.findall(r"<[^<]*", self.turn.between)
        """The parts of what stands between messages. A model that writes only some of them means the same."""
        self.framing = self.phrases(
            [self.turn.answer.closing, self.turn.ending, *self.message_starts, *self.turn.ignored]
        )

    def phrases(self, strings: Iterable[str]) -> tuple[Phrase, ...]:
        return tuple(filter(None, map(self.markers.phrase, strings)))


def _with_known_thought(turn: Turn, files: ModelFiles) -> Turn:
    """A family's earlier models and its fine-tunes may reason in `<think>` instead."""
    if turn.thought and not _is_known(turn.thought.opening, files) and _is_known(THINK.opening, files):
        return replace(turn, thought=THINK)
    return turn


def _is_known(marker: str, files: ModelFiles) -> bool:
    if not marker:
        return False
    return bool(files.vocabulary.control_pattern.search(marker)) or marker.strip() in (files.chat_template or "")
