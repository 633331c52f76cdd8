"""A scheduler's output, as steps for Descant and as a few rows for the tokenizer manager."""

import dataclasses
from collections.abc import Callable
from typing import Any

import msgspec

from parsers.conversation import Json
from runtime.engine.base import Logprob, Prefill
from runtime.engine.internals.hooks import wrap
from runtime.engine.step import Row, Step, key_of
from runtime.engine.step_channel import StepWriter


def send_steps_directly() -> None:
    wrap("managers.scheduler_components.ipc_channels.SchedulerIpcChannels.create", _create_channels)


def _create_channels(create: Callable[..., Any], channels_class: type, **options: Any) -> Any:
    from sglang.srt.environ import envs

    channels = create(channels_class, **options)
    if channels.send_to_detokenizer.socket is None:  # This rank sends nothing.
        return channels
    channels.send_to_detokenizer.socket.close(linger=0)
    writer = StepWriter(options["port_args"].detokenizer_ipc_name, envs.SGLANG_ZMQ_SOURCE_IP.get())
    return dataclasses.replace(channels, send_to_detokenizer=StepSender(writer, channels.send_to_tokenizer))


class StepSender:
    """Takes the place of a scheduler's sender to the detokenizer."""

    def __init__(self, writer: StepWriter, to_manager: Any) -> None:
        from sglang.srt.managers import io_struct

        self._writer, self._to_manager, self._structs = writer, to_manager, io_struct

    def send_output(self, output: Any, recv_obj: object = None) -> None:
        if isinstance(output, self._structs.BatchTokenIDOutput):
            self._send_batch(output)
        elif not isinstance(output, self._structs.FreezeGCReq):  # That is an order for the detokenizer itself.
            self._to_manager.send_output(output, recv_obj)

    def _send_batch(self, batch: Any) -> None:
        if not batch.rids:
            return
        step, first_and_last_rows = _to_message(batch)
        self._writer.write(step)
        if first_and_last_rows:
            self._to_manager.send_output(_only_rows(batch, first_and_last_rows))


def _to_message(batch: Any) -> tuple[Step, list[int]]:
    step, first_and_last_rows = Step([], [], []), []
    columns = zip(batch.rids, batch.output_ids, batch.completion_tokens, batch.finished_reasons, strict=True)
    for row, (rid, tokens, total, finish_reason) in enumerate(columns):
        if not tokens and not finish_reason:  # The overlap scheduler retracted it, perhaps before its first token.
            continue
        prefill = _prefill(batch, row) if total == len(tokens) else None
        has_logprobs = batch.output_token_logprobs_val and batch.output_token_logprobs_val[row]
        if prefill or finish_reason:
            first_and_last_rows.append(row)
        if prefill or finish_reason or has_logprobs or len(tokens) != 1:
            logprobs = _logprobs(batch, row) if has_logprobs else None
            step.other_rows.append(Row(key_of(rid), list(tokens), prefill, logprobs, finish_reason))
        else:
            step.keys.append(key_of(rid))
            step.tokens.append(tokens[0])
    return step, first_and_last_rows


def _prefill(batch: Any, row: int) -> Prefill:
    return Prefill(batch.prompt_tokens[row], batch.cached_tokens[row], batch.dp_ranks[row] if batch.dp_ranks else None)


def _logprobs(batch: Any, row: int) -> list[Logprob]:
    tokens, values = batch.output_token_logprobs_idx[row], batch.output_token_logprobs_val[row]
    no_alternatives = [()] * len(tokens)
    top_tokens = batch.output_top_logprobs_idx[row] or no_alternatives
    top_values = batch.output_top_logprobs_val[row] or no_alternatives
    return [Logprob(*fields) for fields in zip(tokens, values, top_tokens, top_values, strict=True)]


def _only_rows(batch: Any, rows: list[int]) -> Any:
    from sglang.srt.managers.io_struct import unwrap_from_pickle, wrap_as_pickle

    columns: Json = msgspec.structs.asdict(batch) | {"time_stats": unwrap_from_pickle(batch.time_stats)}
    for name, column in columns.items():
        if isinstance(column, list) and len(column) == len(batch.rids):
            columns[name] = [column[row] for row in rows]
    return type(batch)(**columns | {"time_stats": wrap_as_pickle(columns["time_stats"]), "customized_info": None})
