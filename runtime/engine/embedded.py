"""SGLang's schedulers as children of this process, with each step fanned out to its requests as it arrives."""

import asyncio
import contextlib
import itertools
import os
import shutil
import signal
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from parsers.conversation import Json
from parsers.tokens.vocabulary import token_ids
from runtime.engine import children, speculation
from runtime.engine.base import (
    Abort,
    Engine,
    EngineRequest,
    Receiver,
    abort_error,
    engine_error,
    not_flushed,
    report_fault,
)
from runtime.engine.info import without_secrets
from runtime.engine.parameters import SamplingParameters
from runtime.engine.scheduling import Scheduling
from runtime.engine.step import Row, Step
from runtime.errors import ApiError
from runtime.telemetry.logs import log

if TYPE_CHECKING:
    from runtime.engine.internals.schedulers import Schedulers

_PING_INTERVAL = 5.0


class EngineLostError(Exception):
    pass


class EmbeddedEngine(Engine):
    _schedulers: "Schedulers"

    def __init__(self, start: Callable[[], "Schedulers"], stall_timeout: float, grammar_backend: str) -> None:
        super().__init__()
        self.grammar_backend = grammar_backend
        self._start = start
        self._stall_timeout = stall_timeout
        # A request is known by a key, a number that is shorter to send in each step than an id.
        self._new_key = itertools.count().__next__
        self._receivers: dict[int, Receiver] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def run(self) -> None:
        crashed = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGQUIT, crashed.set)  # How a scheduler reports a crash.
        try:
            await _first_failure(self._serve(), _lost_after(crashed.wait(), "a scheduler crashed"))
        except Exception as error:
            self.ready = self.healthy = False
            self._fail_all(engine_error(error))
            raise

    def submit(self, request: EngineRequest, receiver: Receiver) -> Abort:
        key = self._new_key()
        self._receivers[key] = receiver
        task = self._tasks[key] = asyncio.create_task(self._generate(key, request, receiver))
        task.add_done_callback(lambda _: self._tasks.pop(key))

        def abort() -> None:
            if self._receivers.pop(key, None):
                task.cancel()

        return abort

    async def list_adapters(self) -> Mapping[str, str]:
        return self._schedulers.adapters() if self.max_tokens else {}

    async def describe(self) -> Json:
        return without_secrets(await self._schedulers.server_info())

    async def flush_cache(self, wait_seconds: float) -> None:
        is_flushed, reason = await self._schedulers.flush_cache(wait_seconds)
        if not is_flushed:
            raise not_flushed(reason)

    async def _check_health(self) -> bool:
        """A busy engine only has to go round its loop. A token of the check's own would wait behind the whole queue."""
        if self._schedulers.is_follower:
            return True
        if self._receivers:
            await self._schedulers.ping()
            return True
        parameters = SamplingParameters(max_tokens=1, temperature=0)
        requests = [EngineRequest(token_ids([0]), parameters, dp_rank=rank) for rank in range(self.dp_ranks)]
        try:
            await asyncio.gather(*(self._schedulers.generate(self._new_key(), request) for request in requests))
        except ApiError:
            return False
        return True

    async def close(self) -> None:
        self.ready = False
        await super().close()
        if self.max_tokens and self.healthy:
            await self._schedulers.release_host_tier()
        children.kill_children()
        if self.max_tokens:  # By then the variable names a folder that SGLang made.
            shutil.rmtree(os.environ["PROMETHEUS_MULTIPROC_DIR"], ignore_errors=True)

    async def metrics(self) -> bytes:
        if not os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            return b""
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return await asyncio.to_thread(generate_latest, registry)

    async def _serve(self) -> None:
        schedulers = self._schedulers = await children.in_parent_thread(self._start)
        exited = _lost_after(children.first_exit(schedulers.pids), "a scheduler exited")
        if schedulers.is_follower:
            self.ready = True
            await exited
        else:
            self.max_tokens = schedulers.max_tokens
            self.honours_seed = schedulers.honours_seed
            self.dp_ranks = schedulers.dp_ranks
            with contextlib.closing(await schedulers.listen(self._fan_out)):
                await _first_failure(schedulers.run_manager(), self._watch_progress(), exited)

    async def _watch_progress(self) -> None:
        info = await self._schedulers.server_info()
        self.scheduling = Scheduling.read(info)
        self.unsupported_fields = speculation.unsupported_fields(info, is_embedded=True)
        takes_constraints = info["speculative_algorithm"] != "UNO"  # It refuses every grammar and penalty.
        if self._schedulers.warms_up:
            await asyncio.gather(*(self._warm_up(rank, takes_constraints) for rank in range(self.dp_ranks)))
        await self._schedulers.freeze_garbage_collectors()
        while True:
            self.ready = self.healthy = True
            await asyncio.sleep(_PING_INTERVAL)
            ping = asyncio.create_task(self._schedulers.ping())
            await asyncio.wait([ping], timeout=self._stall_timeout)
            if not ping.done():
                log.error("A scheduler has not answered for %g s", self._stall_timeout)
                self.ready = self.healthy = False
                self._fail_all(engine_error("a scheduler stopped answering"))
            await ping

    async def _warm_up(self, dp_rank: int, takes_constraints: bool) -> None:
        """On CUDA, penalties and grammar masks are compiled on first use: for one request, and for several."""
        any_text = "start: /.*/" if self.grammar_backend == "llguidance" else "root ::= [^\\n]*"
        parameters = SamplingParameters(max_tokens=4, top_p=0.9)
        if takes_constraints:
            parameters = replace(parameters, min_tokens=3, repetition_penalty=1.1, grammar=any_text)
        request = EngineRequest(token_ids([1, 2, 3]), parameters, dp_rank=dp_rank)
        for count in 1, 2:
            await asyncio.gather(*(self._schedulers.generate(self._new_key(), request) for _ in range(count)))

    async def _generate(self, key: int, request: EngineRequest, receiver: Receiver) -> None:
        try:
            if not self.healthy:  # The request has waited for its turn since before a scheduler stopped.
                raise engine_error("a scheduler has stopped")
            await self._schedulers.generate(key, request)
        except ApiError as error:
            if self._receivers.pop(key, None):
                receiver.on_failure(error)
        except Exception:
            report_fault(receiver)

    def _fan_out(self, step: Step) -> None:
        """Runs for every token, so it calls the receivers directly and wakes no task.

        All are fed before any is flushed, because each write to a socket pushes the parsers out of the CPU's caches.
        """
        find = self._receivers.get
        fed = []
        for key, token in zip(step.keys, step.tokens, strict=True):
            if receiver := find(key):
                fed.append(receiver)
                try:
                    receiver.on_tokens((token,))
                except Exception:
                    report_fault(receiver)
        for row in step.other_rows:
            if receiver := find(row.key):
                fed.append(receiver)
                try:
                    self._deliver(row, receiver)
                except Exception:
                    report_fault(receiver)
        for receiver in fed:
            receiver.flush()
        for row in step.other_rows:
            if row.prefill and not row.finish_reason:
                self._schedulers.note_first_tokens(row.key, len(row.tokens))

    def _deliver(self, row: Row, receiver: Receiver) -> None:
        if error := abort_error(row.finish_reason):
            del self._receivers[row.key]
            receiver.on_failure(error)
            return
        if row.prefill:
            receiver.on_prefill(row.prefill)
        receiver.on_tokens(row.tokens, row.logprobs)
        if row.finish_reason and self._receivers.pop(row.key, None):
            receiver.on_finish(cut_off=row.finish_reason["type"] == "length")

    def _fail_all(self, error: ApiError) -> None:
        for receiver in list(self._receivers.values()):
            receiver.on_failure(error)


async def _lost_after(event: Coroutine[Any, Any, object], reason: str) -> None:
    """Raises once the event has happened."""
    await event
    raise EngineLostError(reason)


async def _first_failure(*watchers: Coroutine[Any, Any, None]) -> None:
    """Runs all until one raises. A TaskGroup would wrap that error in a group."""
    tasks = [asyncio.create_task(watcher) for watcher in watchers]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
