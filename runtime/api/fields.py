"""Request fields that mean the same on more than one API. A field's docstring is its text in the OpenAPI spec."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from parsers.conversation import Content, Conversation, Document, Effort, Image, Json, OutputFormat, TextFormat
from parsers.errors import InvalidRequestError
from parsers.options import OptionFields
from runtime import limits
from runtime.api.answer_fields import AnswerFields
from runtime.api.body import Shape
from runtime.api.model_fields import ModelFields
from runtime.api.unsupported import refuse_foreign_fields, refuse_if_false, refuse_if_set, unsupported
from runtime.engine.parameters import SamplingParameters
from runtime.generation.plan import Sampling

TokenLimit = Annotated[int, Field(ge=1)]
TopLogprobs = Annotated[int, Field(ge=0, le=limits.MAX_TOP_LOGPROBS)]
ChoiceCount = Annotated[int, Field(ge=1, le=limits.MAX_CHOICES)]
Refused = SkipJsonSchema[Any]
"""A field that is read only to be refused, and so is not in the OpenAPI spec."""
IN_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_Stop = Annotated[str, Field(max_length=limits.MAX_STOP_LENGTH)]
_Salt = Annotated[str, Field(max_length=limits.MAX_CACHE_SALT_LENGTH)]
_TokenId = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,9}$")]
_Biases = Annotated[dict[_TokenId, Annotated[float, Field(ge=-100, le=100)]], Field(max_length=limits.MAX_LOGIT_BIASES)]
_Budget = Annotated[int, Field(ge=0, lt=2**31)]


class ImageUrl(Shape):
    url: str


class SamplingFields(ModelFields):
    model_config = ConfigDict(extra="allow")  # Some unknown fields are other servers', and have to be refused.

    stream: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """This, `top_p`, `top_k`, `min_p` and `repetition_penalty` default to the model's `generation_config.json`."""
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    """0 takes the likeliest token."""
    top_k: Annotated[int, Field(ge=-1, le=2**30)] | None = None
    """0 and -1 switch it off."""
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=2)] | None = None
    logit_bias: _Biases | None = None
    """By this model's token ids."""
    ignore_eos: bool | None = None
    """Generates up to the token limit, for benchmarks."""
    min_tokens: Annotated[int, Field(ge=0)] | None = None
    """No stop token is drawn before this many tokens, reasoning included. It can't be combined with a grammar."""
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    """Each choice derives its own. On CUDA or attached, SGLang reads it only under --enable-deterministic-inference."""
    stop: Annotated[list[_Stop], Field(max_length=limits.MAX_STOP_STRINGS)] | _Stop | None = None
    """Cuts the text before the stop string that ends first. It never applies to reasoning or arguments."""
    stop_token_ids: Annotated[list[int], Field(max_length=limits.MAX_STOP_STRINGS)] | None = None
    """More tokens that end the output, wherever they come. Their text is left out."""
    cache_salt: _Salt | None = None
    """Only requests with the same salt share cached prefixes."""
    extra_key: _Salt | None = None
    """SGLang's second salt, with the same effect."""

    @property
    def unknown_fields(self) -> Json:
        return self.model_extra or {}

    def sampling(self, max_tokens: int | None, top_logprobs: int | None, choices: int | None = None) -> Sampling:
        refuse_foreign_fields(self.unknown_fields)
        if max_tokens and self.min_tokens and self.min_tokens > max_tokens:
            raise InvalidRequestError(f"min_tokens: it is more than the limit of {max_tokens} tokens", "min_tokens")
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
            min_tokens=self.min_tokens,
            stop_tokens=self.stop_token_ids or None,
            ignore_eos=self.ignore_eos,
        )
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return Sampling(
            parameters,
            stops=[stop for stop in stops if stop],
            top_logprobs=top_logprobs,
            choices=choices or 1,
            cache_salt=repr([self.cache_salt, self.extra_key]) if self.extra_key else self.cache_salt,
            is_streamed=bool(self.stream),
        )

    def refuse(self, *names: str) -> None:
        """For declared fields that ask for something which Descant doesn't do."""
        for name in names:
            if getattr(self, name):
                raise unsupported(name)


class ReasoningFields(Shape):
    effort: Effort | None = Field(None, validation_alias=AliasChoices("effort", "reasoning_effort"))
    """Each model takes the nearest level that it knows. `none` switches reasoning off."""
    enabled: bool | None = Field(None, validation_alias=AliasChoices("enabled", "enable"))
    """Without an effort, false is `none` and true is `medium`."""
    max_tokens: _Budget | None = None
    """Caps the reasoning. The model then goes on to its answer or call."""
    exclude: bool | None = None
    """On Chat, leaves the reasoning out of the reply."""
    summary: str | None = None
    experimental: Refused = None


class ThinkingFields(Shape):
    type: Literal["enabled", "adaptive", "disabled"] | None = None
    budget_tokens: _Budget | None = None


class PromptFields(SamplingFields, AnswerFields, OptionFields):
    reasoning: ReasoningFields | None = None
    reasoning_effort: Effort | None = None
    """The same as `reasoning.effort`."""
    thinking: ThinkingFields | bool | None = None
    """The same as `reasoning.enabled` and `reasoning.max_tokens`."""
    thinking_token_budget: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    """The same as `reasoning.max_tokens`. -1 is no cap."""
    parallel_tool_calls: bool | None = None
    continue_final_message: bool | None = None
    """If the last message is the assistant's, the model continues its text. The reply holds only what it adds."""
    documents: Annotated[list[Json | str], Field(max_length=limits.MAX_DOCUMENTS)] | None = None
    """Sources to cite, if the format takes them: strings, objects, or `{id, data}`. A `title` and `url` are cited."""
    chat_template_kwargs: Json | None = None
    """Variables for the model's chat template. Formats without one read the usual ones, such as `enable_thinking`."""
    moderation: Refused = None

    def apply_to(self, conversation: Conversation) -> Conversation:
        """Adds what these fields ask for to the messages, tools and output format that the API has read."""
        self.refuse("moderation")
        if self.reasoning and self.reasoning.experimental:
            raise unsupported("reasoning.experimental")
        refuse_if_set(self.unknown_fields, ["echo", "add_special_tokens"])
        refuse_if_false(self.unknown_fields, ["separate_reasoning"])
        shape = self.answer_shape(conversation.output_format)
        conversation.output_format = shape if isinstance(shape, OutputFormat) else None
        conversation.text_format = shape if isinstance(shape, TextFormat) else None
        conversation.effort = self._effort()
        conversation.reasoning_budget = self._reasoning_budget()
        if self.parallel_tool_calls is False:
            conversation.tool_choice.parallel = False
        conversation.documents = [_document(index, entry) for index, entry in enumerate(self.documents or ())]
        conversation.options = (self.chat_template_kwargs or {}) | self.given_options()
        if self.continue_final_message:
            conversation.continue_last_message()
        else:  # vLLM's clients have to switch it off in order to continue a message.
            refuse_if_false(self.unknown_fields, ["add_generation_prompt"])
        return conversation

    def _effort(self) -> Effort | None:
        effort = self.reasoning_effort or (self.reasoning.effort if self.reasoning else None)
        is_on = self._reasoning_switch()
        if effort or is_on is None:
            return effort
        return "medium" if is_on else "none"

    def _reasoning_switch(self) -> bool | None:
        if self.reasoning and self.reasoning.enabled is not None:
            return self.reasoning.enabled
        if isinstance(self.thinking, ThinkingFields):
            return self.thinking.type != "disabled" if self.thinking.type else None
        return self.thinking

    def _reasoning_budget(self) -> int | None:
        if self.reasoning and self.reasoning.max_tokens is not None:
            return self.reasoning.max_tokens
        if isinstance(self.thinking, ThinkingFields) and self.thinking.budget_tokens is not None:
            return self.thinking.budget_tokens
        return None if self.thinking_token_budget == -1 else self.thinking_token_budget


def text_only(content: Content, param: str) -> str:
    if Image in map(type, content):
        raise InvalidRequestError(f"{param}: only user messages and tool results can hold images", param)
    return "".join(map(str, content))


def left_out_note(part_type: str) -> str:
    """Stands for a part of a tool's result that no model here reads. Refusing it would end the agent's session."""
    return f"[A part of type {part_type} is left out here, because this model can't read it.]"


def _document(index: int, entry: Json | str) -> Document:
    """A document is a string, `{id, data}`, or its fields themselves."""
    fields = {"text": entry} if isinstance(entry, str) else entry
    data = fields.get("data", {name: value for name, value in fields.items() if name != "id"})
    if not isinstance(data, dict):
        data = {"text": data}
    return Document(str(fields.get("id", f"doc_{index}")), data)
