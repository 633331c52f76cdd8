"""The two bodies that are JSON: the arguments alone, and an object that has the name too."""

import json
from dataclasses import dataclass

import orjson

from parsers.calls.body import SERIAL, Body, CallSite
from parsers.calls.functions import ShownCall, arguments_grammar, dump
from parsers.calls.json_call import read_arguments, read_json_calls
from parsers.conversation import Conversation, Tool
from parsers.grammar.blocks import Block, JsonValue, Pattern, optional, sequence
from parsers.reading.cursor import Reading
from parsers.reading.markers import Markers


@dataclass(frozen=True)
class JsonArguments(Body):
    def read(self, site: CallSite) -> Reading[bool]:
        yield from read_arguments(site.parser, site.name, site.verbatim_ending)
        return True

    def write(self, call: ShownCall) -> str:
        return call.arguments_text

    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block:
        return arguments_grammar(tool, conversation)


@dataclass(frozen=True)
class JsonObject(Body):
    """`{"name": "find", "arguments": {"q": "Münster"}}`."""

    arguments_key: str = "arguments"
    is_canonical: bool = False
    """Whether it has sorted keys and no spaces."""
    has_id: bool = False

    def read(self, site: CallSite) -> Reading[bool]:
        parser = site.parser
        if not (yield from read_json_calls(parser, site.is_announced, raw_ending="}" + site.verbatim_ending)):
            return False
        while (yield from parser.cursor.symbol("}")):
            parser.repair("extra_brace")
        return True

    def write(self, call: ShownCall) -> str:
        arguments = call.arguments_text
        if self.is_canonical:
            arguments = json.dumps(call.arguments, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
        closing = f', "id": {dump(call.id)}}}' if self.has_id else "}"
        return self._opening(call.name) + arguments + closing

    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block:
        arguments = arguments_grammar(tool, conversation)
        if self.is_canonical and isinstance(arguments, JsonValue):
            arguments = JsonValue(orjson.dumps(orjson.loads(arguments.schema), option=orjson.OPT_SORT_KEYS).decode())
        call_id = None
        if self.has_id and not tool.is_verbatim:  # Only a fixed ending tells where text without escapes stops.
            call_id = optional(', "id": "', Pattern(SERIAL), '"')
        return sequence(self._opening(tool.qualified_name), arguments, call_id, "}")

    def _opening(self, name: str) -> str:
        space = "" if self.is_canonical else " "
        return f'{{"name":{space}{dump(name)},{space}"{self.arguments_key}":{space}'
