"""The served model: what every API asks to plan and start a generation."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import orjson

from parsers.constraints.content import check_constraints
from parsers.conversation import Conversation, Json
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.plain import PlainParser
from parsers.vocabulary import TokenIds, token_ids
from runtime.engine.base import Engine, EngineRequest
from runtime.errors import ApiError
from runtime.generation import prompts
from runtime.generation.generation import Generation
from runtime.generation.images import ImageSources
from runtime.generation.output import Listener
from runtime.generation.plan import Caller, Plan, Sampling
from runtime.generation.recall import Recall
from runtime.logs import notice_once
from runtime.metrics import Metrics
from runtime.settings import Settings

T = TypeVar("T")
_MODEL_DEFAULTS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


class Service:
    def __init__(self, name: str, model_format: Format, engine: Engine, settings: Settings, metrics: Metrics) -> None:
        self.name, self.format, self.engine = name, model_format, engine
        self.vocabulary = model_format.vocabulary
        self.draining = False
        configured = model_format.files.generation_config if settings.sampling_defaults == "model" else {}
        self.defaults = {name: configured[name] for name in _MODEL_DEFAULTS if configured.get(name) is not None}
        self.defaults |= settings.preferred_sampling_params
        self._settings, self._metrics = settings, metrics
        self._recall = Recall(settings.call_record_mb << 20, metrics.recalls)
        self._images = ImageSources(settings.image_hosts, settings.image_folder)
        # On Linux niceness is a thread's own. When cores are short, streams and the scheduler come before a new prompt.
        self._renderers = ThreadPoolExecutor(4, "render", initializer=os.nice, initargs=(10,))
        self._running: set[Generation] = set()

    def check_model(self, model: str | None) -> None:
        """SGLang's own clients say `default`."""
        if model not in (None, "", "default", self.name, self.format.files.name):
            message = f"the model {str(model)[:200]!r} is not served here; this server has {self.name!r}"
            raise ApiError(404, "model_not_found", message, "model")

    @contextlib.contextmanager
    def admitted(self) -> Iterator[None]:
        """Holds one of the places that the concurrency limit allows."""
        if self.draining:
            raise ApiError(503, "shutting_down", "the server is shutting down")
        self._check_engine()
        if self._metrics.running >= (limit := self._settings.max_concurrent_requests):
            raise ApiError(429, "rate_limit_exceeded", f"the server is at its limit of {limit} requests")
        self._metrics.running += 1
        try:
            yield
        finally:
            self._metrics.running -= 1

    async def render(self, caller: Caller, conversation: Conversation, param: str) -> TokenIds:
        self._complete(caller, conversation)
        return await self._in_thread(lambda: prompts.render(conversation, self.format, self._context(), param))

    async def truncated(self, caller: Caller, conversation: Conversation, max_tokens: int | None) -> Conversation:
        self._complete(caller, conversation)
        context = self._context()
        reserve = min(max_tokens or context // 8, context // 2)
        return await self._in_thread(lambda: prompts.drop_old_turns(conversation, self.format, context, reserve))

    async def plan(self, caller: Caller, conversation: Conversation, sampling: Sampling, param: str) -> Plan:
        """`param` is the request field that holds the messages, for error messages."""

        def build() -> EngineRequest:
            check_constraints(conversation)
            request = self._request(prompts.render(conversation, self.format, self._context(), param), sampling, param)
            request.sampling_params["stop_token_ids"] = sorted(self.format.stop_tokens)
            if grammar := self.format.grammar(conversation):
                tag = {"type": "structural_tag", "format": grammar}
                request.sampling_params["structural_tag"] = orjson.dumps(tag).decode()
            return request

        self._complete(caller, conversation)
        request = await self._in_thread(build)
        request.traceparent = caller.traceparent
        if images := conversation.images:
            request.images = await self._images.load_all([image.url for image in images])
        new_parser = functools.partial(self.format.parser, conversation)
        return Plan(caller, [request], sampling, new_parser, one_call_only=not conversation.tool_choice.parallel)

    async def plan_plain(self, caller: Caller, texts: Sequence[str | list[int]], sampling: Sampling) -> Plan:
        def build(prompt: str | list[int]) -> EngineRequest:
            if isinstance(prompt, str):
                prompts.check_characters(len(prompt), self._context(), "prompt")
                ids = token_ids(self.vocabulary.leading_tokens) + self.vocabulary.encode(prompt)
            else:
                self._check_tokens(prompt, "prompt")
                ids = token_ids(prompt)
            if not ids:
                raise InvalidRequestError("the prompt is empty", "prompt")
            request = self._request(ids, sampling, "prompt")
            request.traceparent = caller.traceparent
            return request

        requests = await self._in_thread(lambda: [build(text) for text in texts])
        return Plan(caller, requests, sampling, functools.partial(PlainParser, self.vocabulary))

    def start(self, plan: Plan, listener: Listener) -> Generation:
        self._check_engine()
        if plan.sampling.seed is not None and not self.engine.honours_seed:
            notice_once("A request has a seed, which SGLang reads only under --enable-deterministic-inference")
        generation = Generation(plan, listener, self.engine, self.vocabulary, self._recall, self._metrics)
        self._running.add(generation)
        generation.ended.add_done_callback(lambda _: self._running.discard(generation))
        return generation

    def fail_all(self, error: ApiError) -> None:
        for generation in list(self._running):
            generation.fail(error)

    def _complete(self, caller: Caller, conversation: Conversation) -> None:
        self._recall.restore(caller.owner, conversation)
        if defaults := self._settings.default_chat_template_kwargs:
            conversation.template_variables = {**defaults, **conversation.template_variables}

    def _check_engine(self) -> None:
        if not self.engine.ready:
            raise ApiError(503, "engine_unavailable", "the engine is not ready")

    def _context(self) -> int:
        self._check_engine()
        return self.engine.max_tokens

    def _request(self, prompt: TokenIds, sampling: Sampling, param: str) -> EngineRequest:
        room = self._context() - len(prompt)
        if room <= 0:
            raise prompts.too_long(f"{len(prompt)} tokens", self._context(), param)
        parameters: Json = self.defaults | sampling.parameters
        # Agents ask for more than is left without knowing it. SGLang would refuse; None is "the rest".
        max_tokens = sampling.max_tokens or parameters.get("max_new_tokens")
        parameters["max_new_tokens"] = min(max_tokens, room) if max_tokens else None
        if parameters.get("top_k") == 0:  # Off, which SGLang spells -1.
            parameters["top_k"] = -1
        self._check_tokens([int(token) for token in parameters.get("logit_bias", ())], "logit_bias")
        return EngineRequest(prompt, parameters, sampling.top_logprobs, cache_salt=sampling.cache_salt)

    def _check_tokens(self, tokens: list[int], param: str) -> None:
        size = self.vocabulary.size
        if tokens and not 0 <= min(tokens) <= max(tokens) < size:
            raise InvalidRequestError(f"{param} has a token id outside this model's 0 to {size - 1}", param)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._renderers, work)
