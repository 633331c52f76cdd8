"""The served model: what every API asks to plan and start a generation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from parsers.conversation import Conversation, Image
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.grammar.contents import check_constraints
from parsers.plain import PlainParser
from parsers.prefill import reply_parser
from parsers.tokens.vocabulary import TokenIds, token_ids
from runtime.engine.base import Engine, EngineRequest
from runtime.engine.parameters import SamplingParameters
from runtime.errors import ApiError
from runtime.generation import prompts
from runtime.generation.caller import Caller
from runtime.generation.generation import Generation
from runtime.generation.images import ImageSources
from runtime.generation.job import Job
from runtime.generation.output import Listener
from runtime.generation.plan import Plan, Sampling, Truncation
from runtime.generation.recall import Recall
from runtime.generation.workers import in_worker
from runtime.limits import MAX_HELD_LOGPROBS
from runtime.logs import notice_once
from runtime.metrics import Metrics
from runtime.settings import Settings

_MODEL_DEFAULTS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


class Service:
    def __init__(self, name: str, model_format: Format, engine: Engine, settings: Settings, metrics: Metrics) -> None:
        self.name, self.format, self.engine = name, model_format, engine
        self.vocabulary = model_format.vocabulary
        self.defaults = _sampling_defaults(model_format, settings)
        self._settings, self._metrics = settings, metrics
        self._recall = Recall(settings.call_record_mb << 20)
        self._images = ImageSources(settings.image_hosts, settings.image_folder)
        self._running: set[Job] = set()

    def check_model(self, model: str | None) -> None:
        """SGLang's own clients say `default`."""
        if model not in (None, "", "default", self.name, self.format.files.name):
            message = f"the model {str(model)[:200]!r} is not served here; this server has {self.name!r}"
            raise ApiError(404, "model_not_found", message, "model")

    def check_engine(self) -> None:
        if not self.engine.ready:
            raise ApiError(503, "engine_unavailable", "the engine is not ready")

    async def render(
        self, caller: Caller, conversation: Conversation, param: str, truncation: Truncation | None = None
    ) -> TokenIds:
        def build() -> TokenIds:
            completed, _ = self._complete(caller, conversation, truncation)
            return prompts.render(completed, self.format, self._context(), param)

        return await in_worker(caller, build)

    async def plan(
        self,
        caller: Caller,
        conversation: Conversation,
        sampling: Sampling,
        param: str,
        truncation: Truncation | None = None,
    ) -> Plan:
        """`param` is the request field that holds the messages, for error messages."""

        def build() -> tuple[Plan, list[Image], Counter[str]]:
            check_constraints(conversation)
            completed, recalls = self._complete(caller, conversation, truncation)
            prompt = prompts.render(completed, self.format, self._context(), param)
            request = self._request(caller, prompt, sampling, param)
            grammar = self.format.grammar(completed)
            request.parameters = replace(
                request.parameters,
                stop_tokens=sorted(self.format.stop_tokens),
                grammar=self.engine.write_grammar(grammar) if grammar else None,
            )
            parsers = [reply_parser(completed, self.format) for _ in range(sampling.choices)]
            one_call_only = not conversation.tool_choice.parallel
            return Plan(caller, [request], sampling, parsers, one_call_only), completed.images, recalls

        plan, images, recalls = await in_worker(caller, build)
        self._metrics.recalls.update(recalls)
        if images:
            plan.prompts[0].images = await self._images.load_all([image.url for image in images])
        return plan

    async def plan_plain(self, caller: Caller, texts: Sequence[str | list[int]], sampling: Sampling) -> Plan:
        choices = len(texts) * sampling.choices

        def build(prompt: str | list[int]) -> EngineRequest:
            if isinstance(prompt, str):
                prompts.check_characters(len(prompt), self._context(), "prompt")
                ids = token_ids(self.vocabulary.leading_tokens) + self.vocabulary.encode(prompt)
            else:
                self._check_tokens(prompt, "prompt")
                ids = token_ids(prompt)
            if not ids:
                raise InvalidRequestError("the prompt is empty", "prompt")
            return self._request(caller, ids, sampling, "prompt", len(texts))

        requests = await in_worker(caller, lambda: [build(text) for text in texts])
        return Plan(caller, requests, sampling, [PlainParser(self.vocabulary) for _ in range(choices)])

    def start(self, plan: Plan, listener: Listener) -> Generation:
        self.check_engine()
        if plan.sampling.parameters.seed is not None and not self.engine.honours_seed:
            notice_once("A request has a seed, which SGLang reads only under --enable-deterministic-inference")
        generation = Generation(plan, listener, self.engine, self.vocabulary, self._recall, self._metrics)
        self.track(generation)
        return generation

    def track(self, job: Job) -> None:
        """So that a shutdown can end it."""
        self._running.add(job)
        job.ended.add_done_callback(lambda _: self._running.discard(job))

    def fail_all(self, error: ApiError) -> None:
        for job in list(self._running):
            job.fail(error)

    def _complete(
        self, caller: Caller, conversation: Conversation, truncation: Truncation | None
    ) -> tuple[Conversation, Counter[str]]:
        """The conversation as it is rendered, and the outcomes of looking its steps up in the call record."""
        recalls = self._recall.restore(caller.owner, conversation, self.format.retention_start(conversation))
        if defaults := self._settings.default_chat_template_kwargs:
            conversation.options = {**defaults, **conversation.options}
        if truncation:
            context = self._context()
            reserve = min(truncation.max_tokens or context // 8, context // 2)
            conversation = prompts.drop_old_turns(conversation, self.format, context, reserve)
        return conversation, recalls

    def _context(self) -> int:
        self.check_engine()
        return self.engine.max_tokens

    def _request(
        self, caller: Caller, prompt: TokenIds, sampling: Sampling, param: str, prompt_count: int = 1
    ) -> EngineRequest:
        room = self._context() - len(prompt)
        if room <= 0:
            raise prompts.too_long(f"{len(prompt)} tokens", self._context(), param)
        parameters = sampling.parameters.with_defaults(self.defaults)
        max_tokens = parameters.max_tokens
        if sampling.holds_logprobs:
            logprobs_per_step = prompt_count * sampling.choices * (1 + (sampling.top_logprobs or 0))
            max_tokens = min(max_tokens or room, MAX_HELD_LOGPROBS // logprobs_per_step)
        # Agents ask for more than is left without knowing it, which the engine would refuse.
        parameters = replace(parameters, max_tokens=min(max_tokens, room) if max_tokens else None)
        if not self.engine.takes_min_p:
            parameters = _without_min_p(parameters, sampling)
        self._check_tokens(list(parameters.logit_bias or ()), "logit_bias")
        return EngineRequest(
            prompt, parameters, sampling.top_logprobs, cache_salt=sampling.cache_salt, traceparent=caller.traceparent
        )

    def _check_tokens(self, tokens: list[int], param: str) -> None:
        size = self.vocabulary.size
        if tokens and not 0 <= min(tokens) <= max(tokens) < size:
            raise InvalidRequestError(f"{param} has a token id outside this model's 0 to {size - 1}", param)


def _sampling_defaults(model_format: Format, settings: Settings) -> SamplingParameters:
    """The operator's choices, and under them the model's."""
    configured = model_format.files.generation_config if settings.sampling_defaults == "model" else {}
    models = SamplingParameters(**{name: configured.get(name) for name in _MODEL_DEFAULTS})
    return SamplingParameters.from_sglang(settings.preferred_sampling_params).with_defaults(models)


def _without_min_p(parameters: SamplingParameters, sampling: Sampling) -> SamplingParameters:
    """A greedy request loses nothing by it. Any other that asked for `min_p` itself is refused."""
    if parameters.min_p and not parameters.is_greedy:
        reason = "the attached engine runs with --enable-deterministic-inference, and would crash on min_p"
        if sampling.parameters.min_p:
            raise InvalidRequestError(f"min_p: {reason}", "min_p", "unsupported_parameter")
        notice_once(f"The default min_p is left out: {reason}")
    return replace(parameters, min_p=None)
