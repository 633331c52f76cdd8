"""All that depends on SGLang's internals. tests/runtime/engine/test_sglang_internals.py notices when they move.

Stock SGLang sends each step's output to a detokenizer process and on to a tokenizer manager, which wakes one task
per request. Here no detokenizer starts. Each scheduler sends a small `Step` to the detokenizer's address, where
Descant listens. The tokenizer manager still admits and aborts requests, and hears of each one's first and last
step, which keeps its metrics, traces and clean-up right.
"""

import argparse
import asyncio
import dataclasses
import os
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import msgspec
import prometheus_client.values
import torch

from parsers.conversation import Json
from runtime.engine.base import EngineRequest, Logprob, Prefill, abort_error, engine_error
from runtime.engine.devices import CPU_PLATFORM
from runtime.engine.step import Row, Step, key_of, rid_of
from runtime.engine.step_channel import StepWriter, listen_for_steps

# SGLang is imported inside functions, so that a mistyped flag fails before the slow half of it has loaded.


class _BriefParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """SGLang's own parser would bury the message under hundreds of lines of usage."""
        raise ValueError(message)


def parse_engine_flags(argv: Sequence[str]) -> Any:
    """Raises `ValueError` for a flag that SGLang doesn't take."""
    from sglang.srt.plugins import load_plugins
    from sglang.srt.server_args import ServerArgs, prepare_server_args

    load_plugins()
    ServerArgs.add_cli_args(parser := _BriefParser())
    parser.parse_args(argv)
    server_args = prepare_server_args(list(argv))
    _accept_missing_hub_files()
    return server_args


class Schedulers:
    """SGLang's scheduler processes and tokenizer manager. Making one blocks until the weights are loaded."""

    def __init__(self, server_args: Any) -> None:
        from sglang.srt.entrypoints.engine import Engine

        class EngineWithoutDetokenizer(Engine):  # type: ignore[misc]
            run_scheduler_process_func = staticmethod(_run_scheduler)
            init_tokenizer_manager_func = staticmethod(_init_tokenizer_manager)

            @classmethod
            def _launch_detokenizer_subprocesses(cls, **_: object) -> tuple[list[Any], list[str]]:
                return [], []

        os.environ["SGLANG_BLOCK_NONZERO_RANK_CHILDREN"] = "0"  # Or a follower node would serve SGLang's own probes.
        self._engine = EngineWithoutDetokenizer(server_args=server_args)
        self._manager = self._engine.tokenizer_manager
        self.pids: list[int] = self._engine.get_all_child_pids()
        self.is_follower = self._manager is None
        self.honours_seed = _on_plain_torch() or bool(server_args.enable_deterministic_inference)
        self.warms_up = not server_args.skip_server_warmup
        if not self.is_follower:
            self._manager._subprocess_watchdog.stop()  # It would kill this process before streams hear why.
            self.max_tokens: int = self._manager.max_req_input_len - self._manager.num_reserved_tokens

    async def listen(self, on_step: Callable[[Step], None]) -> asyncio.Server:
        return await listen_for_steps(self._engine.port_args.detokenizer_ipc_name, on_step)

    async def run_manager(self) -> None:
        self._manager.event_loop = asyncio.get_running_loop()  # With this set, it leaves SIGTERM and SIGQUIT alone.
        await self._manager.handle_loop()

    async def generate(self, key: int, request: EngineRequest) -> None:
        """Runs while the request does; cancelling it aborts the request. Tokens arrive in steps, not here."""
        from sglang.srt.managers.io_struct import GenerateReqInput

        fields = request.generate_fields(rid_of(key))
        if self.honours_seed:  # Or SGLang would give every request without a seed the same one.
            fields["sampling_params"] = {"sampling_seed": secrets.randbits(62)} | request.sampling_params
        if request.traceparent:
            fields["external_trace_header"] = {"traceparent": request.traceparent}
        prompt = request.prompt.tolist() if request.images else request.prompt  # Image processors want a list.
        try:
            async for output in self._manager.generate_request(GenerateReqInput(input_ids=prompt, **fields)):
                if error := abort_error(output["meta_info"]["finish_reason"]):
                    raise error
        except ValueError as refusal:
            raise engine_error(refusal, 400) from refusal

    async def ping(self) -> None:
        """Returns when every scheduler has been round its loop."""
        await self._manager.get_internal_state()


def _init_tokenizer_manager(server_args: Any, port_args: Any) -> tuple[Any, None]:
    from sglang.srt.managers.tokenizer_manager import TokenizerManager

    # prometheus_client chose in-memory values on import, before SGLang made the folder that its processes share.
    prometheus_client.values.ValueClass = prometheus_client.values.get_value_class()  # type: ignore[no-untyped-call]
    return TokenizerManager(server_args, port_args), None


def _accept_missing_hub_files() -> None:
    """SGLang asks the hub for an optional file many times over. A mirror's bare 404 costs it a traceback and a wait."""
    from huggingface_hub.errors import HfHubHTTPError
    from sglang.srt.configs import model_config
    from sglang.srt.utils import retry

    def exists(ask_hub: Callable[[], bool]) -> bool:
        try:
            return ask_hub()
        except HfHubHTTPError as error:
            if error.response.status_code != 404:
                raise
            return False

    model_config.retry = lambda ask_hub, **options: retry(lambda: exists(ask_hub), **options)


def _on_plain_torch() -> bool:
    return os.environ.get("SGLANG_PLATFORM") == CPU_PLATFORM


def _run_scheduler(*args: Any, **kwargs: Any) -> None:
    """The entry point of each scheduler process."""
    from sglang.srt.managers.scheduler import run_scheduler_process
    from sglang.srt.managers.scheduler_components.ipc_channels import SchedulerIpcChannels

    create_channels = SchedulerIpcChannels.create

    def create_direct_channels(**options: Any) -> Any:
        channels = create_channels(**options)
        if channels.send_to_detokenizer.socket is None:  # This rank sends nothing.
            return channels
        channels.send_to_detokenizer.socket.close(linger=0)
        sender = _StepSender(StepWriter(options["port_args"].detokenizer_ipc_name), channels.send_to_tokenizer)
        return dataclasses.replace(channels, send_to_detokenizer=sender)

    SchedulerIpcChannels.create = create_direct_channels
    _accept_missing_hub_files()
    if _on_plain_torch():
        _seed_plain_torch_sampling()
    run_scheduler_process(*args, **kwargs)


class _StepSender:
    """Takes the place of a scheduler's sender to the detokenizer."""

    def __init__(self, writer: StepWriter, to_manager: Any) -> None:
        from sglang.srt.managers.io_struct import BatchTokenIDOutput

        self._writer, self._to_manager, self._batch_type = writer, to_manager, BatchTokenIDOutput

    def send_output(self, output: Any, recv_obj: object = None) -> None:
        if not isinstance(output, self._batch_type):
            self._to_manager.send_output(output, recv_obj)
        elif output.rids:
            step, notable_rows = _to_step(output)
            self._writer.write(step)
            if notable_rows:
                self._to_manager.send_output(_only_rows(output, notable_rows))


def _to_step(batch: Any) -> tuple[Step, list[int]]:
    step, notable_rows = Step([], [], []), []
    columns = zip(batch.rids, batch.output_ids, batch.completion_tokens, batch.finished_reasons, strict=True)
    for row, (rid, tokens, total, finish_reason) in enumerate(columns):
        prefill = _prefill(batch, row) if total == len(tokens) else None
        has_logprobs = batch.output_token_logprobs_val and batch.output_token_logprobs_val[row]
        if prefill or finish_reason:
            notable_rows.append(row)
        if prefill or finish_reason or has_logprobs or len(tokens) != 1:
            logprobs = _logprobs(batch, row) if has_logprobs else None
            step.other_rows.append(Row(key_of(rid), list(tokens), prefill, logprobs, finish_reason))
        else:
            step.keys.append(key_of(rid))
            step.tokens.append(tokens[0])
    return step, notable_rows


def _prefill(batch: Any, row: int) -> Prefill:
    return Prefill(batch.prompt_tokens[row], batch.cached_tokens[row], batch.dp_ranks[row] if batch.dp_ranks else None)


def _logprobs(batch: Any, row: int) -> list[Logprob]:
    chosen = zip(batch.output_token_logprobs_idx[row], batch.output_token_logprobs_val[row], strict=True)
    tops = zip(batch.output_top_logprobs_idx[row], batch.output_top_logprobs_val[row], strict=True)
    return [Logprob(token, value, list(zip(*next(tops, ((), ())), strict=True))) for token, value in chosen]


def _only_rows(batch: Any, rows: list[int]) -> Any:
    from sglang.srt.managers.io_struct import unwrap_from_pickle, wrap_as_pickle

    columns: Json = msgspec.structs.asdict(batch) | {"time_stats": unwrap_from_pickle(batch.time_stats)}
    size = len(batch.rids)
    picked = {
        name: [column[row] for row in rows] if isinstance(column, list) and len(column) == size else column
        for name, column in columns.items()
    }
    return type(batch)(**picked | {"time_stats": wrap_as_pickle(picked["time_stats"]), "customized_info": None})


def _seed_plain_torch_sampling() -> None:
    """SGLang reads seeds only in its deterministic mode, whose kernels don't run on plain PyTorch."""
    from sglang.srt.layers import sampler
    from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo

    from_batch = SamplingBatchInfo.from_schedule_batch

    def from_batch_with_seeds(batch: Any, vocab_size: int) -> Any:
        info = from_batch(batch, vocab_size)
        info.sampling_seed = torch.tensor([request.sampling_params.sampling_seed or 0 for request in batch.reqs])
        return info

    def multinomial_with_seed(logprobs: Any, seeds: Any, positions: Any) -> Any:
        keys = zip(seeds.tolist(), positions.tolist(), strict=True)
        draws = [
            [torch.rand((), generator=torch.Generator().manual_seed(hash(key)), dtype=torch.float64)] for key in keys
        ]
        cumulative = logprobs.double().softmax(dim=-1).cumsum(dim=-1)
        return torch.searchsorted(cumulative, torch.tensor(draws, dtype=torch.float64) * cumulative[:, -1:], right=True)

    SamplingBatchInfo.from_schedule_batch = from_batch_with_seeds
    sampler.multinomial_with_seed = multinomial_with_seed
