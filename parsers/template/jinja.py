"""Runs a chat template in the environment that transformers gives it."""

import datetime
import json
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import jinja2
from jinja2 import ext, nodes, parser, sandbox

from parsers.errors import InvalidRequestError, UnsupportedModelError
from parsers.format import ModelFiles

_SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


class JsonText(str):
    """A call's arguments, which `tojson` leaves as the model wrote them."""


class ChatTemplate:
    def __init__(self, files: ModelFiles, today: Callable[[], datetime.date]) -> None:
        environment = sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, ext.loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _refuse
        environment.globals["strftime_now"] = lambda pattern: today().strftime(pattern)
        environment.globals |= {role: token for role in _SPECIAL_TOKENS if (token := files.special_token(role))}
        try:
            tree = environment.parse(files.chat_template or "")
            self.rescans_messages = _rescans_messages(tree)
            """Whether its time grows with the square of a history's length."""
            self._template = environment.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise UnsupportedModelError(f"the chat template of {files.name} is invalid: {error}") from error

    def render(self, messages: list[Any], tools: list[Any] | None, variables: Mapping[str, Any]) -> str:
        context = {**variables, "messages": messages, "tools": tools, "documents": None, "add_generation_prompt": True}
        try:
            return self._template.render(context)
        except Exception as error:  # A template is a program, and input that it didn't expect fails in any way.
            raise InvalidRequestError(f"The model's chat template refused the request: {error}", "messages") from error


class _Generation(ext.Extension):
    """`{% generation %}` marks the assistant's text for training. Here it only has to parse."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: parser.Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _rescans_messages(tree: nodes.Template) -> bool:
    def scans(loop: nodes.For) -> bool:
        names = [loop.iter] if isinstance(loop.iter, nodes.Name) else loop.iter.find_all(nodes.Name)
        return any(name.name.endswith("messages") for name in names)

    outer_loops = filter(scans, tree.find_all(nodes.For))
    return any(scans(inner) for outer in outer_loops for inner in outer.find_all(nodes.For))


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return value if isinstance(value, JsonText) else json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
