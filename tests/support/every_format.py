"""Each format on each kind of vocabulary, for the tests that all of them share."""

import datetime
import functools
from collections.abc import Callable
from dataclasses import dataclass

from parsers.conversation import Conversation, User
from parsers.format import FormatSettings
from parsers.registry import load_format
from parsers.tokens.markup import encode_markup
from tests.support import cohere, data, llama, o200k, templates
from tests.support.parsing import model_files, respell


@dataclass(frozen=True)
class Setup:
    label: str
    format_name: str
    folder: Callable
    answer: str
    """A model's output around an answer, as a `%` template."""
    call: str
    """The same around the arguments of a call to `find`."""
    tool_prompt_format: str | None = None

    def __str__(self):
        return self.label

    def load(self, strict_headers=False):
        settings = FormatSettings(None, datetime.date(2025, 1, 1), strict_headers, self.tool_prompt_format)
        return detected(self.folder(), settings)


@functools.cache
def detected(folder, settings):
    return load_format(model_files(folder), settings)


_HARMONY = (
    "<|channel|>final<|message|>%s<|return|>",
    "<|channel|>commentary to=functions.find <|constrain|>json<|message|>%s<|call|>",
)
_LLAMA = "%s<|eot_id|>", '{"name": "find", "parameters": %s}<|eot_id|>'
_ACTION = '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "find", "parameters": %s}]<|END_ACTION|>'
_COMMAND3 = "<|START_RESPONSE|>%s<|END_RESPONSE|>", _ACTION
_COMMAND4 = "<|END_THINKING|><|START_TEXT|>%s<|END_TEXT|>", "<|END_THINKING|>" + _ACTION
_TEMPLATE = "%s", '<tool_call>\n{"name": "find", "arguments": %s}\n</tool_call>'

SETUPS = [
    Setup("harmony", "harmony", o200k.model_folder, *_HARMONY),
    *(Setup(name, "llama3", llama.model_folder, *_LLAMA, name) for name in ("json", "function_tag", "python_list")),
    Setup("command3", "command3", functools.partial(cohere.model_folder, "command3"), *_COMMAND3),
    Setup("command4", "command4", functools.partial(cohere.model_folder, "command4"), *_COMMAND4),
    Setup("smol", "template", data.smol_folder, *_TEMPLATE),
    Setup("qwen3", "template", templates.qwen3_folder, *_TEMPLATE),
    Setup("sentencepiece", "template", templates.sentencepiece_folder, *_TEMPLATE),
]


def ask(*tools, **options):
    return Conversation([User(["Weather in Münster?"])], tools, **options)


def byte_tokens(vocabulary, markup):
    """Control tokens by id, and all text a byte at a time."""
    return respell(vocabulary, encode_markup(markup, vocabulary))
