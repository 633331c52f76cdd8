"""Finds a checkpoint's family, by what its template writes and by its tokens. Its name and architecture don't count.

The template is given a reply with two calls, and the family is the first of these:

1. One whose writer spells the calls exactly as the template does, and whose parser reads them back.
2. One whose parser reads them back, so that a new revision may move its blank space.
3. If the template lists tools but writes no calls: one whose tag is in that listing, or else in the vocabulary.

A family that the operator names is held to the same probe, only to learn how much the template has to be helped.
"""

import json
from dataclasses import dataclass

from parsers.conversation import Conversation
from parsers.events import Arguments, CallOpened
from parsers.format import ModelFiles
from parsers.template import probes
from parsers.template.families import FAMILIES, HERMES
from parsers.template.family import Family
from parsers.template.opening import Opening
from parsers.template.parse import TemplateParser
from parsers.template.probes import MessageShape
from parsers.template.prompter import Prompter, attempt
from parsers.template.wire import Wire
from parsers.tokens.markup import encode_markup


@dataclass(frozen=True)
class Fit:
    wire: Wire
    shape: MessageShape
    writes_calls: bool
    """Whether the template writes past calls in the family's syntax. If not, they are written into the reply's text."""
    is_own: bool
    """Whether the template is of this family. If not, nothing that it writes about tools is of use."""


def detect(prompter: Prompter, files: ModelFiles, named: Family | None) -> Fit:
    controls = files.vocabulary.controls
    possible = [family for family in FAMILIES.values() if all(token in controls for token in family.needed_tokens())]
    wires = [Wire(family, files) for family in ([named] if named else possible)]
    as_parts = probes.wants_content_as_parts(prompter)
    shapes = [MessageShape(as_parts, arguments_as_text=True), MessageShape(as_parts)]

    trials = [(wire, shape, _written_reply(prompter, wire, shape)) for wire in wires for shape in shapes]
    exact = [(wire, shape, reply) for wire, shape, reply in trials if _is_spelled_alike(wire, reply)]
    for wire, shape, reply in exact + trials:
        if _reads_back(wire, reply):
            return Fit(wire, shape, writes_calls=True, is_own=True)

    listing = attempt(prompter, [shapes[1].message("user", probes.QUESTION)], probes.DECLARATIONS)
    writes_other_calls = any(probes.STRING in reply for _, _, reply in trials)
    if probes.DESCRIPTION in listing and not writes_other_calls and (wire_by_tag := _by_tag(wires, listing)):
        return Fit(wire_by_tag, shapes[1], writes_calls=False, is_own=True)
    return Fit(Wire(named or HERMES, files), shapes[1], writes_calls=False, is_own=False)


def _written_reply(prompter: Prompter, wire: Wire, shape: MessageShape) -> str:
    messages = shape.tool_loop(probes.shown_calls(wire.family.calls[0]))
    return probes.between(attempt(prompter, messages, probes.DECLARATIONS), probes.QUESTION, probes.RESULT)


def _is_spelled_alike(wire: Wire, reply: str) -> bool:
    syntax = wire.family.calls[0]
    return syntax.write(probes.shown_calls(syntax)).strip() in reply


def _reads_back(wire: Wire, reply: str) -> bool:
    parser = TemplateParser(wire, Conversation([], probes.TOOLS), Opening(), reads_slips=False)
    events = [event for token in encode_markup(reply, wire.vocabulary) for event in parser.feed(token)]
    names: list[str] = []
    texts: list[str] = []
    for event in [*events, *parser.finish(cut_off=False)]:
        if isinstance(event, CallOpened):
            names.append(event.name)
            texts.append("")
        elif isinstance(event, Arguments):
            texts[-1] += event.text
    if names != [tool.name for tool in probes.TOOLS] or "missing_opener" in parser.repairs:
        return False
    try:
        return all(json.loads(text) == probes.ARGUMENTS for text in texts)
    except ValueError:
        return False


def _by_tag(wires: list[Wire], listing: str) -> Wire | None:
    tags = [(wire, tag) for wire in wires if (tag := wire.family.calls[0].announcement)]
    in_listing = [wire for wire, tag in tags if tag in listing]
    in_vocabulary = [wire for wire, tag in tags if wire.markers.has_control(tag)]
    return next(iter(in_listing + in_vocabulary), None)
