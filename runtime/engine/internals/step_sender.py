"""A scheduler's output, as steps for Descant and as each request's last row for the tokenizer manager.

After each forward pass, stock SGLang builds some forty columns with a row for every request. Most requests have just
gained one token, and here that is read straight from them. Only the others go through SGLang's own code: those that
begin, end, have logprobs or have gained several tokens. A rank that sends nothing builds rows only for requests that
end, since that is what marks them as sent.
"""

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
    wrap("managers.scheduler_components.output_streamer.SchedulerOutputStreamer._stream_output_generation", _stream)


def _stream(
    stream_rows: Callable[..., None],
    streamer: Any,
    requests: Any,
    return_logprob: bool,
    skip_req: Any = None,
    **options: Any,
) -> None:
    sender = streamer.send_to_detokenizer
    is_sending = isinstance(sender, StepSender)
    if is_sending:
        others = sender.take_single_tokens(requests, skip_req)
    else:
        others = [request for request in requests if request.finished_reason]
    if others:
        stream_rows(streamer, others, return_logprob, skip_req, **options)
    if is_sending:
        sender.send_step()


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
        from sglang.srt.runtime_context import get_serving

        self._writer = writer
        self._to_manager = to_manager
        self._structs = io_struct
        self._takes_single_tokens = get_serving().stream_interval == 1
        self._step = Step([], [], [])
        self._for_manager: list[Any] = []

    def take_single_tokens(self, requests: Any, skipped: Any) -> list[Any]:
        """Adds to the step those that go on with one more token, and returns the others."""
        if not self._takes_single_tokens:
            return list(requests)
        keys, tokens, _ = self._step
        others = []
        for request in requests:
            sent = request.send_token_offset
            output = request.output_ids
            has_one_more = sent and len(output) == sent + 1
            if has_one_more and not (request.finished_reason or request.return_logprob or request is skipped):
                request.send_token_offset = sent + 1
                keys.append(key_of(request.rid))
                tokens.append(output[sent])
            else:
                others.append(request)
        return others

    def send_output(self, output: Any, recv_obj: object = None) -> None:
        """What SGLang calls."""
        if isinstance(output, self._structs.BatchTokenIDOutput):
            self._add_rows(output)
        elif not isinstance(output, self._structs.FreezeGCReq):  # That is an order for the detokenizer itself.
            self._to_manager.send_output(output, recv_obj)

    def send_step(self) -> None:
        """Descant's step goes first, since a client waits for it."""
        if self._step.keys or self._step.other_rows:
            self._writer.write(self._step)
            self._step = Step([], [], [])
        while self._for_manager:
            self._to_manager.send_output(_only_rows(*self._for_manager.pop(0)))

    def _add_rows(self, batch: Any) -> None:
        last_rows = []
        time_stats: Any = None  # Unpickled only for first tokens, since speculation comes here on every pass.
        columns = zip(batch.rids, batch.output_ids, batch.completion_tokens, batch.finished_reasons, strict=True)
        for row, (rid, tokens, total, finish_reason) in enumerate(columns):
            if not tokens and not finish_reason:  # The overlap scheduler retracted it, perhaps before its first token.
                continue
            is_first = total == len(tokens)
            prefill = None
            if is_first:
                time_stats = time_stats or self._structs.unwrap_from_pickle(batch.time_stats)
                prefill = _prefill(batch, row, time_stats[row].get_queueing_time())
            has_logprobs = batch.output_token_logprobs_val and batch.output_token_logprobs_val[row]
            logprobs = _logprobs(batch, row) if has_logprobs else None
            self._step.other_rows.append(Row(key_of(rid), list(tokens), prefill, logprobs, finish_reason))
            if finish_reason:
                last_rows.append(row)
        if last_rows:
            self._for_manager.append((batch, last_rows))


def _prefill(batch: Any, row: int, queue_seconds: float) -> Prefill:
    host_tokens = (batch.cached_tokens_details[row] or {}).get("host", 0)
    prefill = Prefill(batch.prompt_tokens[row], batch.cached_tokens[row], None, host_tokens, queue_seconds)
    tokens = batch.input_token_logprobs_idx[row] if batch.input_token_logprobs_idx else None
    if not tokens:
        return prefill
    no_alternatives = [()] * len(tokens)
    top_tokens = batch.input_top_logprobs_idx[row] or no_alternatives
    top_values = batch.input_top_logprobs_val[row] or no_alternatives
    rows = zip(tokens, batch.input_token_logprobs_val[row], top_tokens, top_values, strict=True)
    next(rows)  # The first token has no logprob.
    return prefill._replace(logprobs=[Logprob(*fields) for fields in rows])


def _logprobs(batch: Any, row: int) -> list[Logprob]:
    tokens = batch.output_token_logprobs_idx[row]
    values = batch.output_token_logprobs_val[row]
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
