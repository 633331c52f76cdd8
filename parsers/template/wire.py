"""A family's row, bound to one model's vocabulary. It is made once, and all that model's parsers share it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from parsers.calls.reader import CallReader
from parsers.errors import UnsupportedModelError
from parsers.format import ModelFiles
from parsers.reading.cursor import Phrase, has_mark, is_mark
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
        strings = [*family.strings(), *self.turn.strings()]
        self.markers = Markers(self.vocabulary, strings, self._tags_outside_calls())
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
        self.thought_opening, self.thought_closing = map(self.markers.phrase, self.thought)
        self.answer_opening, self.answer_closing = map(self.markers.phrase, self.turn.answer)
        # Where each part is a message, a model may go from one to the next with nothing but the token for its kind.
        kinds = [self.thought_opening, self.answer_opening] if self.turn.between else []
        self.text_ends = (*self.framing, *(kind for kind in kinds if is_mark(kind[0])))
        self.thought_ends = self.text_ends if self.turn.between else self.phrases([self.thought.closing])

        endings = (phrase for reader in self.readers for phrase in reader.endings)
        self.call_endings = tuple(phrase for phrase in dict.fromkeys(endings) if has_mark("".join(phrase)))
        """The closing tags of a call that have a control token, in their order."""
        last_endings = [each for each in self.readers[0].endings[-1:] if has_mark("".join(each))]
        self.example_ending = last_endings[0] if last_endings and not self.answer_opening else ()
        """The last tag of calls, if a grammar lets them be an example in Markdown code. No argument can hold it."""
        self.stray_closers = self.call_endings
        """What is dropped at the start of a part, where it closes nothing."""
        if has_mark("".join(self.thought_closing)):
            self.stray_closers += (self.thought_closing,)
        ending_phrases = self.call_endings or [phrase for reader in self.readers for phrase in reader.announcements]
        self.call_closers = {word for phrase in ending_phrases for word in phrase if is_mark(word)}
        """The marks that show a call to be over. Where nothing closes a call, the next one's opening does."""

    def _tags_outside_calls(self) -> list[str]:
        """The thought's tokens and a call's first. Holding a model to the others keeps its calls well formed."""
        find_tokens = self.vocabulary.control_pattern.findall
        syntax = self.family.calls[0]
        used_inside = find_tokens(" ".join([syntax.tail, syntax.section_closing, *syntax.body.strings()]))
        outside = find_tokens(" ".join([*self.thought, syntax.announcement]))
        return [name for name in outside if name not in used_inside]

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
