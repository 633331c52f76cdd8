"""Keeps the penalties and `min_tokens` through a retraction. Only a scheduler imports this module.

When the cache runs out, SGLang takes a running request back, and later prefills its prompt and its output again. It
then starts to count that request's output from nothing. Here it counts what was written before.
"""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.sampling import penaltylib

from runtime.engine.internals.hooks import wrap


def keep_penalties_through_retractions() -> None:
    wrap("managers.schedule_batch.ScheduleBatch.prepare_for_extend", _prepare_prefill)


def _prepare_prefill(prepare: Callable[[Any], None], batch: Any) -> None:
    prepare(batch)
    orchestrator = batch.sampling_info.penalizer_orchestrator
    if orchestrator.is_required:
        for row, request in enumerate(batch.reqs):
            if request.output_ids:
                count_output(orchestrator.penalizers, row, torch.tensor(list(request.output_ids), device=batch.device))


def count_output(penalizers: dict[type, Any], row: int, output: Any) -> None:
    """Leaves that row of each penalizer as it would be after it was fed the tokens one by one."""
    if (frequency := penalizers[penaltylib.BatchedFrequencyPenalizer]).is_prepared():
        amounts = frequency.frequency_penalties[row].expand(len(output))
        frequency.cumulated_frequency_penalties[row].index_add_(0, output, amounts)
    if (presence := penalizers[penaltylib.BatchedPresencePenalizer]).is_prepared():
        presence.cumulated_presence_penalties[row, output] = presence.presence_penalties[row]
    if (repetition := penalizers[penaltylib.BatchedRepetitionPenalizer]).is_prepared():
        repetition.cumulated_repetition_penalties[row, output] = repetition.repetition_penalties[row]
    if (least := penalizers[penaltylib.BatchedMinNewTokensPenalizer]).is_prepared():
        least.len_output_tokens[row] = len(output)
