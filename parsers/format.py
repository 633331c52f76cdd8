"""The contract between a model format and the rest of Descant."""

import datetime
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

from parsers.conversation import Assistant, Call, Conversation, Effort, Json, Message, Part, ToolResult
from parsers.events import Event
from parsers.grammar.blocks import Block
from parsers.tokens.vocabulary import TokenIds, Vocabulary, token_ids

Channel = Literal["reasoning", "text", "call", "framing"]

LOW_MEDIUM_HIGH: Mapping[Effort, str] = {
    "none": "low",
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "high",
    "max": "high",
}


@dataclass(frozen=True)
class ModelFiles:
    """A checkpoint's files, already read. A missing one is empty."""

    name: str
    vocabulary: Vocabulary
    config: Json = field(default_factory=dict)
    generation_config: Json = field(default_factory=dict)
    tokenizer_config: Json = field(default_factory=dict)
    chat_template: str | None = None

    @property
    def has_vision(self) -> bool:
        return "vision_config" in self.config

    @property
    def eos_tokens(self) -> frozenset[int]:
        """The tokens on which SGLang ends any request."""
        listed = [source.get("eos_token_id") for source in (self.config, self.generation_config)]
        listed.append(self.vocabulary.controls.get(self.special_token("eos_token")))
        groups = (entry if isinstance(entry, list) else [entry] for entry in listed)
        return frozenset(token for group in groups for token in group if token is not None)

    def special_token(self, role: str) -> str:
        """The spelling of `bos_token`, `eos_token` and the like, or an empty string."""
        token = self.tokenizer_config.get(role) or ""
        return str(token["content"] if isinstance(token, dict) else token)


@dataclass(frozen=True)
class FormatSettings:
    """The operator's choices."""

    identity: str | None = None
    date: datetime.date | None = None
    strict_headers: bool = False
    tool_prompt_format: str | None = None

    def today(self) -> datetime.date:
        return self.date or datetime.datetime.now(datetime.UTC).date()

    def date_of(self, conversation: Conversation) -> datetime.date:
        return self.date or conversation.date or self.today()


class Parser(ABC):
    """Reads one choice, a token at a time, at constant cost per token. It never raises on model output."""

    channel: Channel = "framing"
    """What the last token was part of. Text that is held back in case it is a call counts as `text`."""
    in_preamble = False
    """Whether the format marks the current text as leading up to a call, and not as the answer."""

    def __init__(self) -> None:
        self.repairs: list[str] = []
        """One word from a small fixed set for each malformation that was recovered from."""

    @abstractmethod
    def feed(self, token: int) -> Sequence[Event]:
        """Takes any id, the stop token included."""

    @abstractmethod
    def finish(self, cut_off: bool) -> Sequence[Event]:
        """Releases what is held back. `cut_off` is true when the token limit, not the model, ended the output."""

    @abstractmethod
    def transcript(self) -> Sequence[int] | None:
        """After `finish`, the ids with which the next prompt repeats this generation, or None to render it anew."""


class Format(ABC):
    """Shared by all requests and called from several threads, so it keeps no state about any of them."""

    name: ClassVar[str]
    groups_namespaces: ClassVar[bool] = False
    """Whether a namespace is described once. Otherwise each of its tools repeats the description."""
    has_built_in_tools: ClassVar[bool] = False
    """Whether it takes `python` and `browser.*` in the namespace `BUILT_IN`. Otherwise they are plain functions."""
    effort_words: Mapping[Effort, str] = LOW_MEDIUM_HIGH
    """The model's own word for every level of effort."""

    def __init__(self, files: ModelFiles, settings: FormatSettings) -> None:
        """Raises `UnsupportedModelError` when the files lack what the format needs."""
        self.files = files
        self.settings = settings
        self.vocabulary = files.vocabulary
        self.stop_tokens = files.eos_tokens
        self.takes_images = False
        self.takes_documents = False
        self.description: str = self.name
        self.warnings: list[str] = []
        """What the operator should be told at start-up."""

    @classmethod
    @abstractmethod
    def recognises(cls, files: ModelFiles) -> bool: ...

    @abstractmethod
    def render(self, conversation: Conversation) -> TokenIds:
        """A new array with the prompt, one placeholder per image included. May raise `InvalidRequestError`.

        It leaves out the conversation's `prefill`, which `parsers.prefill` adds for all formats alike.
        """

    def closed_reasoning(self, conversation: Conversation, reasoning: str) -> TokenIds:
        """What the model would write after the prompt to reason as given, if at all, up to its answer or its calls."""
        return token_ids()

    @abstractmethod
    def answer_opening(self, conversation: Conversation, reasoning: str) -> TokenIds:
        """The `closed_reasoning`, and then what starts an answer."""

    @abstractmethod
    def parser(self, conversation: Conversation) -> Parser:
        """It reports no call when the conversation has no `callable_tools`."""

    @abstractmethod
    def grammar(self, conversation: Conversation) -> Block | None:
        """None when nothing is constrained. May raise `InvalidRequestError`."""

    def grammar_context(self, conversation: Conversation) -> object:
        """All that `grammar` takes from the messages and documents, as plain data. Grammars are cached under it."""
        return None

    def with_options_read(self, conversation: Conversation) -> Conversation:
        """Called first. Options that stand for a field of the conversation, such as its effort, set that field."""
        return conversation

    def retention_start(self, conversation: Conversation) -> int:
        """The index of the first message whose reasoning and exact ids can reach the prompt.

        Most models are trained to see the reasoning of the open turn only. One that may see all of it returns 0.
        """
        return conversation.open_turn_start

    def prompt_call_id(self, call: Call, number: int) -> str:
        """The id under which a prompt shows a call. `number` counts the conversation's calls from 0.

        Clients never see this id: theirs are random, whatever shape the model was trained on.
        """
        return call.id

    def with_prompt_call_ids(self, conversation: Conversation) -> Conversation:
        """A copy in which every call and result has its `prompt_call_id`, for a format whose prompts show ids."""
        renamed: dict[str, Call] = {}
        messages: list[Message] = []
        number = 0
        for message in conversation.messages:
            if isinstance(message, Assistant) and message.calls:
                parts: list[Part] = []
                for part in message.parts:
                    if isinstance(part, Call):
                        renamed[part.id] = replace(part, id=self.prompt_call_id(part, number))
                        parts.append(renamed[part.id])
                        number += 1
                    else:
                        parts.append(part)
                messages.append(replace(message, parts=parts))
            elif isinstance(message, ToolResult):
                messages.append(replace(message, call=renamed.get(message.call.id, message.call)))
            else:
                messages.append(message)
        return replace(conversation, messages=messages)
