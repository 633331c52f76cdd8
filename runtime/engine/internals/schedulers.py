"""The front end's side of the embedded engine."""

import asyncio
import json
import os
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import prometheus_client.values

from parsers.conversation import Json
from runtime.engine.base import EngineRequest, abort_error, engine_error
from runtime.engine.devices import on_plain_torch
from runtime.engine.internals.collector import collecting_afterwards
from runtime.engine.internals.images import keep_images_whole
from runtime.engine.internals.one_tokenizer import load_the_tokenizer_once
from runtime.engine.internals.priorities import count_requests_without_priorities
from runtime.engine.internals.scheduler_process import run_scheduler
from runtime.engine.internals.tekken import ignore_tekken_files
from runtime.engine.internals.tiktoken_model import read_tiktoken_models
from runtime.engine.step import Step, rid_of
from runtime.engine.step_channel import listen_for_steps

_RELEASE_SECONDS = 15


class Schedulers:
    """SGLang's scheduler processes and tokenizer manager. Making one blocks until the weights are loaded."""

    @collecting_afterwards()
    def __init__(self, server_args: Any) -> None:
        from sglang.srt.entrypoints.engine import Engine
        from sglang.srt.runtime_context import get_parallel

        class EngineWithoutDetokenizer(Engine):  # type: ignore[misc]
            run_scheduler_process_func = staticmethod(run_scheduler)
            init_tokenizer_manager_func = staticmethod(_init_tokenizer_manager)

            @classmethod
            def _launch_detokenizer_subprocesses(cls, **_: object) -> tuple[list[Any], list[str]]:
                return [], []

        os.environ["SGLANG_BLOCK_NONZERO_RANK_CHILDREN"] = "0"  # Or a follower node would serve SGLang's own probes.
        self._engine = EngineWithoutDetokenizer(server_args=server_args)
        self._manager = self._engine.tokenizer_manager
        self.pids: list[int] = self._engine.get_all_child_pids()
        self.is_follower = self._manager is None
        self.honours_seed = on_plain_torch() or bool(server_args.enable_deterministic_inference)
        self.warms_up = not server_args.skip_server_warmup
        if not self.is_follower:
            self._manager._subprocess_watchdog.stop()  # It would kill this process before streams hear why.
            self.max_tokens: int = self._manager.max_req_input_len - self._manager.num_reserved_tokens
            self.dp_ranks: int = get_parallel().num_dp_ranks

    async def listen(self, on_step: Callable[[Step], None]) -> asyncio.Server:
        from sglang.srt.environ import envs

        endpoint = self._engine.port_args.detokenizer_ipc_name
        return await listen_for_steps(endpoint, on_step, envs.SGLANG_ZMQ_ALLOWED_PEERS.get())

    async def run_manager(self) -> None:
        self._manager.event_loop = asyncio.get_running_loop()  # With this set, it leaves SIGTERM and SIGQUIT alone.
        await self._manager.handle_loop()

    async def generate(self, key: int, request: EngineRequest) -> None:
        """Runs while the request does; cancelling it aborts the request. Tokens arrive in steps, not here."""
        from sglang.srt.managers.io_struct import GenerateReqInput

        fields = request.generate_fields(rid_of(key), needs_seed=self.honours_seed)
        if request.traceparent:
            fields["external_trace_header"] = {"traceparent": request.traceparent}
        prompt = request.prompt.tolist() if request.images else request.prompt  # Image processors want a list.
        try:
            async for output in self._manager.generate_request(GenerateReqInput(input_ids=prompt, **fields)):
                if error := abort_error(output["meta_info"]["finish_reason"]):
                    raise error
        except ValueError as refusal:
            raise engine_error(refusal, 400) from refusal

    def note_first_tokens(self, key: int, count: int) -> None:
        """For SGLang's metrics and traces. The manager itself is sent only a request's last row."""
        state = self._manager.rid_to_state.get(rid_of(key))
        if state is None:  # That row has overtaken this step.
            return
        state.time_stats.set_first_token_time()
        state.time_stats.set_last_time()
        self._manager.collect_metrics(state, SimpleNamespace(completion_tokens=[count], finished_reasons=[None]), 0)

    def adapters(self) -> dict[str, str]:
        """Those that SGLang has evicted count too, since it loads them again on demand."""
        return {name: reference.lora_path for name, reference in self._manager.lora_ref_cache.items()}

    async def server_info(self) -> Json:
        from sglang import __version__
        from sglang.srt.utils.msgspec_utils import msgspec_to_builtins

        flags = self._manager.server_args.resolved_dict()
        at_start = self._engine._scheduler_init_result.scheduler_infos[0]
        now = {"internal_states": await self._manager.get_internal_state(), "version": __version__}
        # Through JSON, as an attached engine's comes: some of the numbers are NumPy's.
        return dict(json.loads(json.dumps(msgspec_to_builtins(flags | at_start | now), default=str)))

    async def flush_cache(self, wait_seconds: float) -> tuple[bool, str]:
        """Whether every rank has flushed, and if not, why. The manager's own method reports the first rank alone."""
        from sglang.srt.managers.io_struct import FlushCacheReqInput

        for outcome in await self._manager.flush_cache_communicator(FlushCacheReqInput(timeout_s=wait_seconds)):
            if not outcome.success:
                return False, outcome.message or ""
        if processor := self._manager.mm_processor:
            getattr(
                processor, "inner", processor
            ).clear_preprocess_cache()  # Mistral's only wraps the one with a cache.
        return True, ""

    async def release_host_tier(self) -> None:
        """Has the schedulers unpin it and exit. If they were killed instead, that would hold the GPU for long."""
        from sglang.srt.managers.io_struct import ShutdownReq
        from sglang.srt.utils.cudacore_pyspy_dump_utils import collect_scheduler_processes

        if not self._manager.server_args.enable_hierarchical_cache:
            return
        self._manager._dispatch_to_scheduler(ShutdownReq())
        deadline = time.monotonic() + _RELEASE_SECONDS
        while collect_scheduler_processes() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def freeze_garbage_collectors(self) -> None:
        """Or each full collection would walk all that torch and SGLang imported, while every stream waits."""
        await self._manager.freeze_gc()

    async def ping(self) -> None:
        """Returns when every scheduler has been round its loop."""
        await self._manager.get_internal_state()


def _init_tokenizer_manager(server_args: Any, port_args: Any) -> tuple[Any, None]:
    from sglang.srt.managers.tokenizer_manager import TokenizerManager

    read_tiktoken_models()
    count_requests_without_priorities()
    ignore_tekken_files()
    load_the_tokenizer_once()
    keep_images_whole()
    # prometheus_client chose in-memory values on import, before SGLang made the folder that its processes share.
    prometheus_client.values.ValueClass = prometheus_client.values.get_value_class()  # type: ignore[no-untyped-call]
    return TokenizerManager(server_args, port_args), None
