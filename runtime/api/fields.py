"""Request fields that mean the same on more than one API."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from parsers.conversation import Content, Conversation, Document, Effort, Image, Json, OutputFormat
from parsers.errors import InvalidRequestError
from parsers.options import OptionFields
from runtime import limits
from runtime.api.body import Shape
from runtime.engine.parameters import SamplingParameters
from runtime.generation.plan import Sampling

TokenLimit = Annotated[int, Field(ge=1)]
TopLogprobs = Annotated[int, Field(ge=0, le=limits.MAX_TOP_LOGPROBS)]
ChoiceCount = Annotated[int, Field(ge=1, le=limits.MAX_CHOICES)]
Refused = SkipJsonSchema[Any]
"""A field that is read only to be refused, and so is not in the OpenAPI spec."""
_Stop = Annotated[str, Field(max_length=limits.MAX_STOP_LENGTH)]
_TokenId = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,9}$")]
_Biases = Annotated[dict[_TokenId, Annotated[float, Field(ge=-100, le=100)]], Field(max_length=limits.MAX_LOGIT_BIASES)]


class ImageUrl(Shape):
    url: str


class SamplingFields(Shape):
    model: str | None = None
    stream: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=-1, le=2**30)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=2)] | None = None
    logit_bias: _Biases | None = None
    ignore_eos: bool | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    stop: Annotated[list[_Stop], Field(max_length=limits.MAX_STOP_STRINGS)] | _Stop | None = None
    cache_salt: Annotated[str, Field(max_length=limits.MAX_CACHE_SALT_LENGTH)] | None = None
    # SGLang's own server takes these. Ignoring one would silently give its clients another kind of answer.
    regex: Refused = None
    ebnf: Refused = None
    stop_regex: Refused = None
    stop_token_ids: Refused = None
    no_stop_trim: Refused = None
    min_tokens: Refused = None
    lora_path: Refused = None

    def sampling(self, max_tokens: int | None, top_logprobs: int | None, choices: int | None = None) -> Sampling:
        self.refuse("regex", "ebnf", "stop_regex", "stop_token_ids", "no_stop_trim", "min_tokens")
        self.refuse("lora_path")
        biases = {int(token): bias for token, bias in (self.logit_bias or {}).items()}
        parameters = SamplingParameters(
            temperature=self.temperature,
            top_p=self.top_p,
            top_k=self.top_k,
            min_p=self.min_p,
            frequency_penalty=self.frequency_penalty,
            presence_penalty=self.presence_penalty,
            repetition_penalty=self.repetition_penalty,
            logit_bias=biases or None,
            seed=self.seed,
            max_tokens=max_tokens,
            ignore_eos=self.ignore_eos,
        )
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        stops = [stop for stop in stops if stop]
        holds_logprobs = top_logprobs is not None and not self.stream
        return Sampling(parameters, stops, top_logprobs, choices or 1, self.cache_salt, holds_logprobs)

    def refuse(self, *names: str) -> None:
        """For known fields that ask for something which Descant doesn't do."""
        for name in names:
            if getattr(self, name):
                raise unsupported(name)


class ReasoningFields(Shape):
    effort: Effort | None = None
    max_tokens: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    exclude: bool | None = None
    summary: str | None = None


class PromptFields(SamplingFields, OptionFields):
    reasoning: ReasoningFields | None = None
    parallel_tool_calls: bool | None = None
    documents: Annotated[list[Json | str], Field(max_length=limits.MAX_DOCUMENTS)] | None = None
    continue_final_message: bool | None = None
    chat_template_kwargs: Json | None = None

    def apply_to(self, conversation: Conversation, effort: Effort | None = None) -> Conversation:
        conversation.effort = effort or (self.reasoning.effort if self.reasoning else None)
        conversation.reasoning_budget = self.reasoning.max_tokens if self.reasoning else None
        conversation.tool_choice.parallel &= self.parallel_tool_calls is not False
        conversation.documents = [_document(index, entry) for index, entry in enumerate(self.documents or ())]
        conversation.options = (self.chat_template_kwargs or {}) | self.given_options()
        if self.continue_final_message:
            conversation.continue_last_message()
        return conversation


class SchemaFields(Shape):
    name: Annotated[str, Field(max_length=limits.MAX_NAME_LENGTH)] | None = None
    description: str | None = None
    schema_: Json | None = Field(None, alias="schema")
    strict: bool | None = None

    def output_format(self, place: str) -> OutputFormat:
        if self.schema_ is None:
            raise InvalidRequestError(f"{place}: a json_schema format needs its schema", place)
        return OutputFormat(self.schema_, self.name or "response", self.description or "", place)


def unsupported(param: str, what: str | None = None) -> InvalidRequestError:
    return InvalidRequestError(f"{param}: {what or 'this field'} is not supported", param, "unsupported_parameter")


def joined(parts: Iterable[str | Image], separator: str = "\n") -> Content:
    content: list[Any] = []
    for part in parts:
        if isinstance(part, Image):
            content.append(part)
        elif content and isinstance(content[-1], list):
            content[-1].append(part)
        else:
            content.append([part])
    return [separator.join(run) if isinstance(run, list) else run for run in content]


def text_only(content: Content, param: str) -> str:
    if Image in map(type, content):
        raise InvalidRequestError(f"{param}: only user messages and tool results can hold images", param)
    return "".join(map(str, content))


def _document(index: int, entry: Json | str) -> Document:
    """Cohere's shapes: a string, `{id, data}`, or the fields themselves."""
    fields = {"text": entry} if isinstance(entry, str) else entry
    data = fields.get("data", {name: value for name, value in fields.items() if name != "id"})
    return Document(str(fields.get("id", f"doc_{index}")), data if isinstance(data, dict) else {"text": data})
