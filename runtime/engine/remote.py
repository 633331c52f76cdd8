"""Attached mode: an SGLang server, or SGLang's router, reached over its native HTTP API."""

import asyncio
import contextlib
import math
import secrets
import time
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping, Sequence
from typing import Any

import aiohttp
import orjson

from parsers.conversation import Json
from runtime.engine import speculation
from runtime.engine.base import (
    HEALTH_SECONDS,
    Abort,
    Engine,
    EngineRequest,
    Logprob,
    Prefill,
    Receiver,
    abort_error,
    engine_error,
    not_flushed,
    report_fault,
    weights_fields,
)
from runtime.engine.info import without_secrets
from runtime.engine.router import for_router
from runtime.engine.salts import check_salts_hold
from runtime.engine.scheduling import Scheduling
from runtime.errors import ApiError, StartupError
from runtime.telemetry.logs import log

_PROBE_INTERVAL = 2.0
_RETRY_INTERVAL = 0.5
_ABORT_ATTEMPTS = 4
_BRIEF = aiohttp.ClientTimeout(total=10)
# SGLang's /health generates a token, and gives up after 20 s.
_HEALTH = aiohttp.ClientTimeout(total=30, sock_connect=5)
# SGLang's scheduler keeps this much of the context to itself.
_CONTEXT_RESERVE = 6


class RemoteEngine(Engine):
    guards_grammars = False

    def __init__(
        self,
        url: str,
        api_key: str | None,
        context_length: int,
        grammar_backend: str = "xgrammar",
        admin_key: str | None = None,
        needs_separate_caches: bool = False,
    ) -> None:
        """`context_length` and `grammar_backend` are for a router, which reports neither of its engines'."""
        super().__init__()
        self._context_length = context_length
        self.grammar_backend = grammar_backend
        headers = {"Content-Type": "application/json"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        self._session = aiohttp.ClientSession(
            url.rstrip("/") + "/",
            # An idle connection is dropped before SGLang's 5 s are up, so that no request races the close.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            headers=headers,
        )
        self._admin_headers = {"Authorization": f"Bearer {admin_key}"} if admin_key else None
        self._receivers: dict[str, Receiver] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_output = 0.0
        self._is_router = False
        self._needs_separate_caches = needs_separate_caches

    async def run(self) -> None:
        last_problem: str | None = None
        while True:
            problem = await self._probe()
            self.ready = problem is None
            if problem and problem != last_problem:
                log.warning("Waiting for the engine: %s", problem)
            elif last_problem and not problem:
                log.info("The engine is up")
            last_problem = problem
            await asyncio.sleep(_RETRY_INTERVAL if problem else _PROBE_INTERVAL)

    def submit(self, request: EngineRequest, receiver: Receiver) -> Abort:
        rid = secrets.token_hex(16)  # All of one length: SGLang aborts every id that starts with the given one.
        self._receivers[rid] = receiver
        reading = self._spawn(self._generate(rid, request, receiver))

        def abort() -> None:
            if self._receivers.pop(rid, None):
                self._spawn(self._abort(rid, reading))

        return abort

    async def list_adapters(self) -> Mapping[str, str]:
        if not self.ready:
            return {}
        try:
            cards = (await self._get("v1/models")).get("data", ())
        except ApiError:
            return {}
        return {card["id"]: card.get("root") or card["id"] for card in cards if card.get("parent")}

    async def describe(self) -> Json:
        return without_secrets(await self._get("server_info"))

    async def describe_weights(self) -> Json:
        """After a weight update, `/server_info` still has the version from the start."""
        return weights_fields(await self._get("model_info"))

    async def flush_cache(self, wait_seconds: float) -> None:
        timeout = aiohttp.ClientTimeout(total=wait_seconds + HEALTH_SECONDS)
        query = {"timeout": wait_seconds}
        with _engine_unreachable():
            async with self._session.post(
                "flush_cache", params=query, headers=self._admin_headers, timeout=timeout
            ) as response:
                text = (await response.text(errors="replace"))[:500]
        if response.status in (401, 403):
            raise engine_error("it refuses Descant's credentials for this route; set --engine-admin-api-key")
        if response.status != 200:  # A router answers 206 if only some of its workers have flushed.
            raise not_flushed(text)

    async def _check_health(self) -> bool:
        try:
            async with self._session.get("health_generate", timeout=_HEALTH) as response:
                return response.status == 200
        except (aiohttp.ClientError, TimeoutError):
            return False

    async def _get(self, path: str) -> Json:
        """Empty if the route is missing, as it may be on a router."""
        with _engine_unreachable():
            async with self._session.get(path, timeout=_BRIEF) as response:
                return (
                    dict(await response.json()) if response.ok and response.content_type == "application/json" else {}
                )

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)
        await self._session.close()
        await super().close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _probe(self) -> str | None:
        began = time.monotonic()
        try:
            async with self._session.get("health", timeout=_HEALTH) as response:
                if response.status != 200:
                    return f"its /health answers {response.status}"
            if not self.ready:
                await self._read_limits()
        except TimeoutError:
            if self._last_output < began:  # A host that vanished closes no connection.
                for receiver in list(self._receivers.values()):
                    receiver.on_failure(engine_error("it stopped answering"))
            return "it does not answer"
        except aiohttp.ClientError as error:
            return str(error)
        return None

    async def _read_limits(self) -> None:
        async with self._session.get("server_info", timeout=_BRIEF) as response:
            if response.status in (401, 403):
                raise StartupError("the engine refuses Descant's credentials; set --engine-api-key")
            info = await response.json() if response.ok and response.content_type == "application/json" else {}
        # Speculative decoding needs room for its draft beyond the output.
        drafted = (info.get("speculative_num_steps") or 0) * (info.get("speculative_eagle_topk") or 1)
        drafted = max(drafted, info.get("speculative_num_draft_tokens") or 0)
        self.max_tokens = (info.get("max_req_input_len") or self._context_length - _CONTEXT_RESERVE) - drafted
        self.honours_seed = bool(info.get("enable_deterministic_inference"))
        self.grammar_backend = info.get("grammar_backend") or self.grammar_backend
        self.unsupported_fields = speculation.unsupported_fields(info, is_embedded=False)
        if self.honours_seed:  # SGLang's seeded sampler fails an assertion on it, and exits.
            reason = "the attached engine runs with --enable-deterministic-inference, and would crash on it"
            self.unsupported_fields |= {"min_p": reason}
        self._is_router = "max_req_input_len" not in info
        self.dp_ranks = 1 if self._is_router else (info.get("dp_size") or 1) * (info.get("attn_dp_size") or 1)
        self.scheduling = Scheduling() if self._is_router else Scheduling.read(info)
        speculation.check_drafts_are_verified(info)
        if self._needs_separate_caches:
            check_salts_hold(info, self._is_router)
        if self._is_router:
            log.info("The engine seems to be a router, so requests with logit_bias or cache_salt will be refused")
        if info.get("speculative_algorithm") == "NGRAM":
            log.warning("The engine's NGRAM corpus is one for every cache_salt, so timing shows what others were told")
        if info.get("disaggregation_mode") in ("prefill", "decode"):
            log.warning("The engine is half of a disaggregated pair. Give --engine-url the router in front of both")
        if info.get("skip_tokenizer_init"):
            raise StartupError("the engine runs with --skip-tokenizer-init, which turns its grammars off")
        if self.grammar_backend == "llguidance" and info.get("reasoning_parser"):
            # SGLang then wraps each grammar, and through the wrapper a matcher's error is raised in the scheduler.
            raise StartupError(
                "the engine runs llguidance with --reasoning-parser, where one request's grammar can end its "
                "scheduler. Start it without --reasoning-parser, which Descant doesn't need"
            )
        if info.get("incremental_streaming_output") is False:
            log.info("The engine resends all output on each step; --incremental-streaming-output there saves CPU")

    async def _generate(self, rid: str, request: EngineRequest, receiver: Receiver) -> None:
        headers = {"traceparent": request.traceparent} if request.traceparent else None
        try:
            if self._is_router:
                request = for_router(request, self.max_tokens)
            if rid not in self._receivers:  # Aborted already.
                return
            # A router doesn't say whether its workers read seeds.
            fields = request.generate_fields(rid, needs_seed=self.honours_seed or self._is_router)
            body = orjson.dumps(fields | self._prompt_fields(request))
            async with self._session.post("generate", data=body, headers=headers) as response:
                if response.status != 200:
                    raise engine_error((await response.text(errors="replace"))[:500], response.status)
                await self._relay(rid, response, receiver)
        except (aiohttp.ClientConnectorError, TimeoutError):
            self._fail(rid, engine_error("it takes no connections", 503))
        except aiohttp.ClientError as error:
            error.__traceback__ = None  # aiohttp's response keeps the error: a cycle that would hold the prompt.
            self._fail(rid, engine_error(f"its connection broke ({type(error).__name__})"))
        except ApiError as error:
            self._fail(rid, error)
        except Exception:
            report_fault(receiver)
        else:
            self._fail(rid, engine_error("its stream ended early"))

    def _prompt_fields(self, request: EngineRequest) -> Json:
        """Given both, SGLang hands each model's image processor the one that it prefers. A router takes only one."""
        ids = {"input_ids": request.prompt.tolist()}
        if request.text is None:
            return ids
        return {"text": request.text} | ({} if self._is_router else ids)

    def _fail(self, rid: str, error: ApiError) -> None:
        """The receiver answers with an abort, which an engine that is still decoding needs."""
        if receiver := self._receivers.get(rid):
            receiver.on_failure(error)

    async def _relay(self, rid: str, response: aiohttp.ClientResponse, receiver: Receiver) -> None:
        seen = 0
        has_begun = False
        async for event in _events(response):
            self._last_output = time.monotonic()
            if rid not in self._receivers:
                continue
            if fault := event.get("error"):
                fault = fault if isinstance(fault, dict) else {"message": fault}
                raise engine_error(fault.get("message"), fault.get("code"))
            meta = event["meta_info"]
            if error := abort_error(meta["finish_reason"]):
                raise error
            if not has_begun and (meta["completion_tokens"] or meta["finish_reason"]):
                has_begun = True
                receiver.on_prefill(_prefill(meta))
            # Counting from the end suits cumulative and incremental output alike.
            if fresh := meta["completion_tokens"] - seen:
                if len(event["output_ids"]) < fresh:
                    raise engine_error("it left tokens out of its stream")
                seen += fresh
                receiver.on_tokens(event["output_ids"][-fresh:], _of_output(meta, fresh))
                receiver.flush()
            if meta["finish_reason"] and self._receivers.pop(rid, None):
                receiver.on_finish(cut_off=meta["finish_reason"]["type"] == "length")

    async def _abort(self, rid: str, reading: asyncio.Task[None]) -> None:
        """By id first: SGLang may go on decoding for a connection that closed.

        It ignores an abort that overtakes its request, so the abort is repeated until the stream ends.
        """
        body = orjson.dumps({"rid": rid})
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            for _ in range(_ABORT_ATTEMPTS):
                async with self._session.post("abort_request", data=body, timeout=_BRIEF) as response:
                    if not response.ok:
                        break
                await asyncio.wait([reading], timeout=_RETRY_INTERVAL)
                if reading.done():
                    break
        reading.cancel()


@contextlib.contextmanager
def _engine_unreachable() -> Iterator[None]:
    """Turns a failure to reach the engine into a 503."""
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        raise engine_error(f"it did not answer ({type(error).__name__})", 503) from None


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
    """aiohttp's own line reader has a length limit, which a long cumulative event passes."""
    unfinished = b""
    async for data in response.content.iter_any():
        *lines, unfinished = (unfinished + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data: {"):
                yield orjson.loads(line[6:])


def _prefill(meta: Json) -> Prefill:
    host_tokens = (meta.get("cached_tokens_details") or {}).get("host", 0)
    queue_seconds = meta.get("queue_time") or 0
    return Prefill(meta["prompt_tokens"], meta.get("cached_tokens", 0), _of_prompt(meta), host_tokens, queue_seconds)


def _of_prompt(meta: Json) -> list[Logprob] | None:
    """The first entry, which has no logprob, is left out."""
    chosen = meta.get("input_token_logprobs") or ()
    if len(chosen) < 2:
        return None
    return _last_logprobs(chosen, meta.get("input_top_logprobs"), len(chosen) - 1)


def _of_output(meta: Json, count: int) -> list[Logprob] | None:
    if not (chosen := meta.get("output_token_logprobs")):
        return None
    return _last_logprobs(chosen, meta.get("output_top_logprobs"), count)


def _last_logprobs(chosen: Sequence[Any], alternatives: Sequence[Any] | None, count: int) -> list[Logprob]:
    tops = (alternatives or [None] * count)[-count:]
    logprobs = []
    for (logprob, token, _), top in zip(chosen[-count:], tops, strict=True):
        top_tokens = [top_token for _, top_token, _ in top or ()]
        top_logprobs = [_logprob(value) for value, _, _ in top or ()]
        logprobs.append(Logprob(token, _logprob(logprob), top_tokens, top_logprobs))
    return logprobs


def _logprob(value: float | None) -> float:
    """JSON has no minus infinity, so SGLang writes null."""
    return -math.inf if value is None else value
