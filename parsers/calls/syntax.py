"""How a family frames its calls, as a few forms. The writer and the grammar are here, and `reader` has the reader."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from parsers.calls.body import SERIAL, Body
from parsers.calls.functions import ShownCall
from parsers.conversation import Conversation, Tool
from parsers.grammar import blocks
from parsers.grammar.blocks import Block, Pattern, Rule, either, optional, repeated, sequence
from parsers.reading.markers import Markers, fill, split_form

LINE_BREAKS = Pattern(r"\n{0,2}")
_ID_SLOTS = {"count": "[0-9]{1,6}", "serial": SERIAL}
_POSITION = Pattern("[1-9][0-9]{0,3}")


@dataclass(frozen=True)
class CallSyntax:
    call: str
    """The form of one call. It has `{body}`, and may have `{name}`, `{id}` and `{position}`, which counts from 1."""
    body: Body
    section: str = "{calls}"
    """The form around all the calls of a reply."""
    separator: str = ""
    header: str = ""
    """If there is one, each call is a message of its own: this form with `{name}`, and then a section."""
    ids: str = ""
    """The form of the ids that the model knows. `{count}` numbers the conversation's calls from 0, and `{serial}` is
    nine letters or digits, in rising order. Without one, prompts show the client's ids, if any."""

    @property
    def head(self) -> str:
        return self.call.partition("{body}")[0]

    @property
    def tail(self) -> str:
        return self.call.partition("{body}")[2]

    @property
    def section_opening(self) -> str:
        return self.section.partition("{calls}")[0]

    @property
    def section_closing(self) -> str:
        return self.section.partition("{calls}")[2]

    @property
    def call_opening(self) -> str:
        return split_form(self.call)[0]

    @property
    def announcement(self) -> str:
        """The tag that tells calls from text. It is empty if they look like text, or if a header tells them."""
        first_line = (self.section_opening or self.call_opening).strip().partition("\n")[0]
        return "" if first_line == "[" else first_line

    @property
    def is_bare(self) -> bool:
        return not self.announcement and not self.header

    def strings(self) -> Iterator[str]:
        yield from (self.call, self.section, self.separator, self.header)
        yield from self.body.strings()

    def call_id(self, name: str, count: int) -> str:
        return fill(self.ids, name=name, count=str(count), serial=f"call{count:05}")

    @property
    def id_pattern(self) -> str:
        opening, rest = split_form(self.ids)
        slots = {"name": r'[^\s<>"]+?', **_ID_SLOTS}
        return re.escape(opening) + "".join(slots[slot] + re.escape(following) for slot, following in rest)

    def ids_in(self, generated: str) -> list[str]:
        """The ids that a model gave its own calls."""
        before, has_id, after = self.call.partition("{id}")
        if not has_id:
            return []
        before, after = before.rpartition("}")[2], after.partition("{")[0]
        return re.findall(rf"{re.escape(before)}\s*({self.id_pattern})\s*{re.escape(after)}", generated)

    def write(self, calls: Sequence[ShownCall]) -> str:
        if not self.header:
            return self._written_section(calls)
        messages = (fill(self.header, name=call.name) + self._written_section([call]) for call in calls)
        return self.separator.join(messages)

    def grammar(self, conversation: Conversation, markers: Markers) -> Block:
        """One call or, if the request allows it, several."""
        calls = {tool.qualified_name: self._call(tool, conversation, markers) for tool in conversation.callable_tools}
        opening = None if self.header else markers.block(self.call_opening)
        if conversation.tool_choice.parallel:
            first_and_more = self._with_more_calls(conversation, calls, markers)
        else:
            first_and_more = Rule(either(*calls.values()))
        if self.header:
            return first_and_more
        return self._in_section(sequence(opening, first_and_more), markers)

    def _written_section(self, calls: Sequence[ShownCall]) -> str:
        written = [
            fill(self.call, name=call.name, id=call.id, position=str(position), body=self.body.write(call))
            for position, call in enumerate(calls, start=1)
        ]
        return fill(self.section, calls=self.separator.join(written))

    def has_to_be_last(self, tool: Tool, markers: Markers) -> bool:
        """Text under a custom tool's grammar is not escaped. If a grammar can't tell its end, no call may follow."""
        if not (tool.grammar and tool.is_verbatim):
            return False
        closing = self.body.string_closing() or self.tail
        is_token = markers.has_control(closing) and not any(each in closing for each in markers.textlike_spellings)
        return not closing or (tool.grammar.is_recursive and not is_token)

    def _with_more_calls(self, conversation: Conversation, calls: dict[str, Block], markers: Markers) -> Block:
        joint = sequence(markers.block(self.separator), None if self.header else markers.block(self.call_opening))
        unclosed = [tool.qualified_name for tool in conversation.callable_tools if self.has_to_be_last(tool, markers)]
        closed = [call for name, call in calls.items() if name not in unclosed]
        if not closed:
            return Rule(either(*calls.values()))
        closed_call = Rule(either(*closed))
        if not unclosed:
            return sequence(closed_call, repeated(joint, closed_call))
        return sequence(repeated(closed_call, joint), Rule(either(*calls.values())))

    def _call(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block:
        """From its first slot on, or the whole message if there is a header."""
        name = tool.qualified_name
        id_slots = {slot: Pattern(regex) for slot, regex in _ID_SLOTS.items()}
        slots: dict[str, Block | str] = {
            "name": name,
            "id": markers.block(self.ids, name=name, **id_slots),
            "position": _POSITION,
            "body": self.body.grammar(tool, conversation, markers),
        }
        if not self.header:
            call = markers.block(self.call.removeprefix(self.call_opening), **slots)
            return Rule(_ending_at_its_tail(call) if self.tail and not markers.has_control(self.tail) else call)
        section = self._in_section(markers.block(self.call, **slots), markers)
        return Rule(sequence(markers.block(self.header, name=name), section))

    def _in_section(self, calls: Block, markers: Markers) -> Block:
        """The line breaks before a section depend on what comes before it, so the model may choose them."""
        opening = self.section_opening.lstrip("\n")
        line_breaks = LINE_BREAKS if opening != self.section_opening else None
        closing = markers.block(self.section_closing)
        if not self.section_closing and self.separator == "\n":
            closing = optional("\n")
        return sequence(line_breaks, markers.block(opening), calls, closing)


def _ending_at_its_tail(call: Block) -> Block:
    """A custom tool's grammar may allow any text, the rest of its call included, and with that any further call."""
    parts = call.blocks if isinstance(call, blocks.Sequence) else ()
    for index, part in enumerate(parts):
        if isinstance(part, blocks.CustomText) and part.is_regular:
            rest = "".join(each.text for each in parts[index + 1 :] if isinstance(each, blocks.Literal))
            return sequence(*parts[:index], blocks.Closed(part, (rest,), (rest,), may_end_in_stop=True))
    return call
