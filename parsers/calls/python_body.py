"""Arguments as Python's keywords: `(city='Münster', days=3)`."""

import re
from dataclasses import dataclass
from typing import Any

from parsers.calls.body import Body, CallSite
from parsers.calls.functions import ShownCall, dump, enforced_schema
from parsers.calls.python_call import RAW_KEYWORD, read_python_arguments
from parsers.conversation import Conversation, Json, Tool
from parsers.grammar.blocks import Block, Pattern, either, optional, repeated, sequence
from parsers.grammar.contents import ANY_OBJECT, raw_input
from parsers.grammar.json_value import Schema
from parsers.grammar.keywords import branches_of, in_order, keywords_of
from parsers.reading.cursor import Reading
from parsers.reading.markers import Markers

_KEYWORD = "[A-Za-z_][A-Za-z0-9_]{0,63}"
_SINGLE_QUOTED = Pattern(r"'([^'\\\n]|\\['\\nrt])*'")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})


@dataclass(frozen=True)
class PythonKeywords(Body):
    def read(self, site: CallSite) -> Reading[bool]:
        if not (yield from site.parser.cursor.accept("(")):
            return False
        return (yield from read_python_arguments(site.parser, site.name, site.is_announced, site.verbatim_ending))

    def write(self, call: ShownCall) -> str:
        return "(" + ", ".join(f"{key}={_written(value)}" for key, value in call.arguments.items()) + ")"

    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block:
        return sequence("(", keywords_grammar(tool, conversation), ")")


def keywords_grammar(tool: Tool, conversation: Conversation) -> Block:
    """`a=1, b="x"`, or `**{...}` for a schema that says more about the whole."""
    if text := raw_input(tool):
        return sequence(RAW_KEYWORD, text, '"')
    schema = enforced_schema(tool, conversation)
    if schema.root == ANY_OBJECT.root:
        keyword = sequence(Pattern(f"{_KEYWORD}="), _value(schema.part({})))
        return optional(keyword, repeated(", ", keyword))
    keywords = keywords_of(schema)
    if keywords is None or not all(re.fullmatch(_KEYWORD, each.name) for each in keywords):
        return sequence("**", schema.block())
    return in_order([(sequence(f"{each.name}=", _value(each.schema)), each.is_required) for each in keywords], ", ")


def _value(schema: Schema) -> Block:
    """JSON, or Python's own spelling of a simple value."""
    spellings = [spelling for branch in branches_of(schema, schema.root) for spelling in _python_spellings(branch)]
    return either(schema.block(), *spellings)


def _python_spellings(branch: Json) -> list[Block | str]:
    if branch == {"type": "string"}:
        return [_SINGLE_QUOTED]
    if branch == {"type": "boolean"}:
        return ["True", "False"]
    if branch == {"type": "null"}:
        return ["None"]
    if branch.keys() == {"enum"}:
        return [_written(value) for value in branch["enum"] if value is None or isinstance(value, str | bool)]
    return []


def _written(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value.translate(_ESCAPES)}'"
    if isinstance(value, dict | list):
        return dump(value)
    return str(value)
