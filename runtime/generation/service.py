"""The served model: what every API asks to plan and start a generation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from parsers.conversation import Conversation, Image, OutputFormat, TextFormat
from parsers.errors import InvalidRequestError
from parsers.format import Format, Parser
from parsers.plain import PlainParser
from parsers.prefill import reply_parser
from parsers.template_options import EFFORT_OPTIONS
from parsers.tokens.markup import encode_markup
from parsers.tokens.vocabulary import TokenIds, token_ids
from runtime.engine.base import Engine, EngineRequest
from runtime.engine.parameters import SamplingParameters
from runtime.errors import ApiError
from runtime.generation.ahead import PrefillAhead
from runtime.generation.caller import Caller
from runtime.generation.caps import with_constraints, with_output_cap
from runtime.generation.choices.output import Listener
from runtime.generation.choices.stop_tokens import WithoutStopTokens
from runtime.generation.generation import Generation, Shared
from runtime.generation.job import Job
from runtime.generation.models import ServedModels
from runtime.generation.plan import Plan, Sampling, Truncation
from runtime.generation.recorder import Recorder
from runtime.generation.sampling import (
    check_scoring,
    check_stop_tokens,
    check_token_ids,
    sampling_defaults,
    with_grammar,
    within_room,
    without_unsupported,
)
from runtime.generation.second_try import SecondTry, may_try_again
from runtime.generation.workers import in_worker
from runtime.grammars.compiler import Demand, Grammar, GrammarCompiler
from runtime.prompting import prompts
from runtime.prompting.dates import SessionDates, stamp_for
from runtime.prompting.image_notes import with_image_notes
from runtime.prompting.images import ImageSources
from runtime.prompting.recall import Recall, as_sent_before
from runtime.prompting.truncation import truncate
from runtime.sessions.clock import LoopClock
from runtime.sessions.lineage import Lineage, ReplyMarks
from runtime.sessions.placement import Placement
from runtime.settings import Settings
from runtime.telemetry.logs import notice_once
from runtime.telemetry.metrics import Metrics


class Service:
    def __init__(
        self,
        model_format: Format,
        engine: Engine,
        settings: Settings,
        metrics: Metrics,
        recorder: Recorder | None = None,
    ) -> None:
        self.models = ServedModels(settings.served_model_names, model_format.files.name, engine)
        self.name = self.models.names[0]
        self.format = model_format
        self.engine = engine
        self.vocabulary = model_format.vocabulary
        self.defaults = sampling_defaults(model_format, settings)
        self.grammars = GrammarCompiler(model_format, engine)
        self._settings = settings
        self._metrics = metrics
        self._recall = Recall(settings.call_record_mb << 20)
        self._dates = SessionDates()
        self._images = ImageSources(settings.image_hosts, settings.image_folder)
        self._running: set[Job] = set()
        longest_wait = settings.max_session_wait_seconds if settings.session_admission else 0
        self.placement = Placement(engine, metrics, LoopClock(), longest_wait, settings.has_several_tenants)
        metrics.count_sessions = self.placement.count_sessions
        ahead = PrefillAhead(model_format, engine, metrics, self.placement)
        self._shared = Shared(
            engine, self.vocabulary, self._recall, metrics, self.placement, ahead, Lineage(), recorder
        )

    def check_engine(self) -> None:
        if not self.engine.ready:
            raise ApiError(503, "engine_unavailable", "the engine is not ready")

    async def flush_cache(self, wait_seconds: float) -> None:
        self.check_engine()
        await self.engine.flush_cache(wait_seconds)
        self.placement.forget_prefixes()

    async def render(
        self, caller: Caller, conversation: Conversation, param: str, truncation: Truncation | None = None
    ) -> TokenIds:
        def build() -> TokenIds:
            completed, _ = self._complete(caller, conversation, truncation, param)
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
        images: list[Image] = []  # Found once, since that walks the whole history.

        def begin() -> tuple[Demand, Counter[str], Plan | None]:
            """It gets as far as the plan, unless the request has a grammar that is new."""
            completed, recalls = self._complete(caller, conversation, truncation, param)
            completed = with_constraints(completed, self._settings)
            images.extend(completed.images)
            parameters = sampling.parameters.with_defaults(self.defaults)
            may_imply = not (parameters.min_tokens or parameters.ignore_eos or completed.is_aside)
            demand = Demand(completed, caller.owner, caller.has_left, may_imply)
            grammar = self.grammars.if_known(demand)
            return demand, recalls, build(completed, grammar) if grammar else None

        def build(completed: Conversation, grammar: Grammar) -> Plan:
            prompt = prompts.render(completed, self.format, self._context(), param)
            request = self._request(caller, prompt, sampling, param)
            (request.adapter,) = caller.adapters_for(1)
            check_scoring([request], sampling, bool(images))
            if images:
                request.text = self.vocabulary.decode(prompt)
            stop_tokens = self.format.stop_tokens.union(sampling.parameters.stop_tokens or ())
            request.parameters = replace(request.parameters, stop_tokens=sorted(stop_tokens))
            parsers = [reply_parser(completed, self.format) for _ in range(sampling.choices)]
            parsers = self._without_own_stop_tokens(parsers, request.parameters)
            self._hold_to(grammar, [request])
            one_call_only = not conversation.tool_choice.parallel
            plan = Plan(caller, [request], sampling, parsers, one_call_only)
            plan.stamp = stamp_for(completed)
            if may_try_again(completed, sampling.is_exact, bool(sampling.parameters.stop_tokens)):
                plan.second_try = SecondTry(caller, completed, self.format, self.grammars, self._context())
            plan.history_tokens = prompts.history_length(completed, len(prompt), self.vocabulary)
            plan.reply_marks = ReplyMarks(completed.messages)
            if self._settings.prefill_ahead and not (images or completed.prefill):
                plan.conversation_to_extend = completed
            return plan

        demand, recalls, plan = await in_worker(caller, begin)
        if plan is None:
            grammar = await self.grammars.prepare(demand)
            plan = await in_worker(caller, lambda: build(demand.conversation, grammar))
        self._metrics.recalls.update(recalls)
        if images:
            plan.prompts[0].images = await self._images.load_all([image.url for image in images])
        return plan

    async def plan_plain(
        self,
        caller: Caller,
        texts: Sequence[str | list[int]],
        sampling: Sampling,
        shape: OutputFormat | TextFormat | None = None,
        adds_leading_tokens: bool = True,
    ) -> Plan:
        """For prompts with no chat format. `shape` holds the whole output."""

        def build() -> list[EngineRequest]:
            encoded = (self._plain_prompt(text, adds_leading_tokens) for text in texts)
            requests = [self._request(caller, ids, sampling, "prompt", len(texts)) for ids in encoded]
            for request, adapter in zip(requests, caller.adapters_for(len(requests)), strict=True):
                request.adapter = adapter
            check_scoring(requests, sampling, has_images=False)
            return requests

        requests = await in_worker(caller, build)
        parsers: list[Parser] = [PlainParser(self.vocabulary) for _ in range(len(texts) * sampling.choices)]
        parsers = self._without_own_stop_tokens(parsers, requests[0].parameters)
        if shape:
            self._hold_to(await self._plain_grammar(caller, shape), requests)
        return Plan(caller, requests, sampling, parsers)

    def start(self, plan: Plan, listener: Listener) -> Generation:
        self.check_engine()
        if plan.sampling.parameters.seed is not None and not self.engine.honours_seed:
            notice_once("A request has a seed, which SGLang reads only under --enable-deterministic-inference")
        generation = Generation(plan, listener, self._shared)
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
        self, caller: Caller, conversation: Conversation, truncation: Truncation | None, param: str
    ) -> tuple[Conversation, Counter[str]]:
        """The conversation as it is rendered, and the outcomes of looking up its replies with `Recall`."""
        conversation = replace(conversation, date=conversation.date or self._dates.date_of(caller.owner, conversation))
        conversation = self.format.with_options_read(self._with_default_options(conversation))
        retention_start = self.format.retention_start(conversation)
        recalls = self._recall.restore(caller.owner, conversation, retention_start)
        conversation.messages = as_sent_before(retention_start, conversation.messages)
        conversation = with_image_notes(conversation, self.format.takes_images)
        if truncation:
            context = self._context()
            reserve = min(truncation.max_tokens or context // 8, context // 2)
            conversation = truncate(conversation, self.format, context, reserve, param)
        return conversation, recalls

    async def _plain_grammar(self, caller: Caller, shape: OutputFormat | TextFormat) -> Grammar:
        asked = (
            Conversation([], text_format=shape)
            if isinstance(shape, TextFormat)
            else Conversation([], output_format=shape)
        )
        demand = Demand(asked, caller.owner, caller.has_left, is_plain=True)
        return await in_worker(caller, lambda: self.grammars.if_known(demand)) or await self.grammars.prepare(demand)

    def _hold_to(self, grammar: Grammar, requests: Sequence[EngineRequest]) -> None:
        if grammar.text is None:
            return
        for request in requests:
            # `grammar_watch` has to know every token that ends the output, and no other.
            stops = self.format.stop_tokens if request.parameters.ignore_eos else request.parameters.stop_tokens
            stop_tokens = sorted(self.format.files.eos_tokens.union(stops or ()))
            request.parameters = with_grammar(replace(request.parameters, stop_tokens=stop_tokens), grammar.text)
            request.grammar_is_implied = grammar.is_implied

    def _with_default_options(self, conversation: Conversation) -> Conversation:
        defaults = self._settings.default_chat_template_kwargs
        if conversation.effort:  # Options override the effort, but the operator's shouldn't override the request's.
            defaults = {name: value for name, value in defaults.items() if name not in EFFORT_OPTIONS}
        return replace(conversation, options={**defaults, **conversation.options})

    def _context(self) -> int:
        self.check_engine()
        return self.engine.max_tokens

    def _plain_prompt(self, prompt: str | list[int], adds_leading_tokens: bool) -> TokenIds:
        if isinstance(prompt, str):
            prompts.check_characters(len(prompt), self._context(), "prompt")
            ids = self._encode_plain(prompt)
            leading = token_ids(self.vocabulary.leading_tokens if adds_leading_tokens else ())
            if ids[: len(leading)] != leading:  # A chat template has written them already.
                ids = leading + ids
        else:
            check_token_ids(prompt, self.format, "prompt")
            ids = token_ids(prompt)
        if not ids:
            raise InvalidRequestError("the prompt is empty", "prompt")
        return ids

    def _encode_plain(self, prompt: str) -> TokenIds:
        if self._settings.prompt_control_tokens:
            return encode_markup(prompt, self.vocabulary)
        return token_ids(self.vocabulary.encode(prompt))  # A copy, since the vocabulary's cache keeps its own.

    def _request(
        self, caller: Caller, prompt: TokenIds, sampling: Sampling, param: str, prompt_count: int = 1
    ) -> EngineRequest:
        room = self._context() - len(prompt)
        if room <= 0:
            raise prompts.too_long(f"{len(prompt)} tokens", self._context(), param)
        parameters = with_output_cap(sampling.parameters.with_defaults(self.defaults), self._settings)
        parameters = within_room(parameters, sampling, room, prompt_count)
        parameters = without_unsupported(parameters, sampling, self.engine.unsupported_fields)
        check_token_ids(parameters.logit_bias or (), self.format, "logit_bias")
        check_stop_tokens(parameters.stop_tokens or (), self.format)
        request = EngineRequest(
            prompt,
            parameters,
            sampling.top_logprobs,
            cache_salt=sampling.cache_salt,
            cache_owner="" if self._settings.share_cache else caller.owner,
            traceparent=caller.traceparent,
            priority=caller.priority,
            eos_tokens=self.format.files.eos_tokens,
        )
        if sampling.prompt_logprobs is not None:
            request.scores_prompt = True
            request.top_logprobs = max(sampling.top_logprobs or 0, sampling.prompt_logprobs)
        return request

    def _without_own_stop_tokens(self, parsers: list[Parser], parameters: SamplingParameters) -> list[Parser]:
        """The format's stop tokens are part of its syntax, so its parser still gets those."""
        own = set(parameters.stop_tokens or ()) - self.format.stop_tokens
        if not own or parameters.ignore_eos:
            return parsers
        return [WithoutStopTokens(parser, own) for parser in parsers]
