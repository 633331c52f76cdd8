"""The fields that prescribe an answer's shape, in OpenAI's, SGLang's and vLLM's spellings."""

import re
from typing import Annotated, Any, Literal

import orjson
from pydantic import BeforeValidator, Field

from parsers.conversation import Json, OutputFormat, TextFormat, ToolGrammar
from parsers.errors import InvalidRequestError
from runtime import limits
from runtime.api.body import Shape
from runtime.api.unsupported import unsupported

AnswerShape = OutputFormat | TextFormat
_REGEX_MARKS = re.compile(r"[\\.+*?()|\[\]{}^$]")
_GBNF_RULE = re.compile(r"^[ \t]*[\w-]+[ \t]*::=", re.MULTILINE)


def _parsed_if_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > limits.MAX_JSON_VALUES:  # The limit on the body's values didn't count those inside a string.
        raise ValueError(f"a schema in a string may have at most {limits.MAX_JSON_VALUES} characters")
    return orjson.loads(value) if value else None


_Schema = Annotated[Json | None, BeforeValidator(_parsed_if_text)]


class SchemaFields(Shape):
    name: Annotated[str, Field(max_length=limits.MAX_NAME_LENGTH)] | None = None
    description: str | None = None
    schema_: Json | None = Field(None, alias="schema")
    strict: bool | None = None
    """The schema is enforced either way."""


class ResponseFormat(SchemaFields):
    """A schema's fields may stand beside `type`, or under `json_schema`. One beside `json_object` is enforced too."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: SchemaFields | None = None

    @property
    def schema_fields(self) -> SchemaFields:
        return self.json_schema if self.json_schema and self.json_schema.schema_ is not None else self

    def output_format(self, param: str, usual_place: str) -> OutputFormat | None:
        """`usual_place` is where this API has the schema, for the error if there is none."""
        if self.type == "text":
            return None
        fields = self.schema_fields
        if fields.schema_ is not None:
            place = f"{param}.schema" if fields is self else f"{param}.json_schema.schema"
            return OutputFormat(fields.schema_, fields.name or "response", fields.description or "", place)
        if self.type == "json_schema":
            raise InvalidRequestError(f"{usual_place}: a json_schema format needs its schema", usual_place)
        return OutputFormat(place=param)


class StructuredOutputs(Shape):
    json_: _Schema = Field(None, alias="json")
    json_object: bool | None = None
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    """In Lark."""
    structural_tag: str | None = None
    """Refused."""
    whitespace_pattern: str | None = None
    """Refused."""
    disable_any_whitespace: bool | None = None
    """Refused."""

    def shapes(self) -> list[AnswerShape | None]:
        for name in "structural_tag", "whitespace_pattern", "disable_any_whitespace":
            if getattr(self, name):
                raise unsupported(f"structured_outputs.{name}")
        return [
            _by_schema(self.json_, "structured_outputs.json"),
            OutputFormat(place="structured_outputs.json_object") if self.json_object else None,
            _by_regex(self.regex, "structured_outputs.regex"),
            _by_choice(self.choice, "structured_outputs.choice"),
            _by_grammar(self.grammar, "structured_outputs.grammar"),
        ]


class AnswerFields(Shape):
    response_format: ResponseFormat | None = None
    """Holds the answer to JSON. Reasoning and calls stay free. Give at most one field that shapes the answer."""
    regex: str | None = None
    """The whole answer has to match it. The model is not shown it."""
    json_schema: _Schema = None
    """A schema for the answer, as an object or in a string."""
    structured_outputs: StructuredOutputs | None = None
    """As in vLLM."""
    guided_json: _Schema = None
    """The same as `structured_outputs.json`."""
    guided_regex: str | None = None
    """The same as `regex`."""
    guided_choice: list[str] | None = None
    """The answer is one of these."""
    guided_grammar: str | None = None
    """A Lark grammar for the answer."""

    def answer_shape(self, own: OutputFormat | None = None) -> AnswerShape | None:
        """`own` is what a field of the API's own asks for."""
        shapes = [
            own,
            _by_regex(self.regex, "regex"),
            _by_schema(self.json_schema, "json_schema"),
            _by_schema(self.guided_json, "guided_json"),
            _by_regex(self.guided_regex, "guided_regex"),
            _by_choice(self.guided_choice, "guided_choice"),
            _by_grammar(self.guided_grammar, "guided_grammar"),
        ]
        if self.response_format:
            shapes.append(self.response_format.output_format("response_format", "response_format.json_schema.schema"))
        if self.structured_outputs:
            shapes += self.structured_outputs.shapes()
        given = [shape for shape in shapes if shape]
        if any(map(_has_schema, given)):  # Clients ask for `json_object` too, which a schema only narrows.
            given = [shape for shape in given if _has_schema(shape) or isinstance(shape, TextFormat)]
        if len(given) > 1:
            first, second = given[0].place, given[1].place
            raise InvalidRequestError(f"{second}: it can't be combined with {first}, which shapes the answer", second)
        return given[0] if given else None


def _has_schema(shape: AnswerShape) -> bool:
    return isinstance(shape, OutputFormat) and shape.schema is not None


def _by_schema(schema: Json | None, place: str) -> OutputFormat | None:
    return None if schema is None else OutputFormat(schema, place=place)


def _by_regex(pattern: str | None, place: str) -> TextFormat | None:
    return TextFormat(ToolGrammar("regex", pattern), place) if pattern else None


def _by_choice(choices: list[str] | None, place: str) -> TextFormat | None:
    if not choices:
        return None
    return _by_regex("|".join(_REGEX_MARKS.sub(r"\\\g<0>", choice) for choice in choices), place)


def _by_grammar(grammar: str | None, place: str) -> TextFormat | None:
    if not grammar:
        return None
    if _GBNF_RULE.search(grammar):
        raise unsupported(place, "a grammar in GBNF, and not in Lark,")
    return TextFormat(ToolGrammar("lark", grammar), place)
