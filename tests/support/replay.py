"""Makes real SGLang emit staged tokens, through a plugin that takes the place of its forward pass.

The scheduler, the radix cache and the way out of the engine stay real. Prompts with no marker run the model, or
under `WITHOUT_THE_MODEL` get a stop token.
"""

import functools
import json
import os
import re
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import o200k
from tests.support.plugins import install_plugin

WITHOUT_THE_MODEL = "REPLAY_WITHOUT_THE_MODEL"
_FOLDER_VARIABLE = "REPLAY_FOLDER"
_MARKER = re.compile(r"\[\[replay ([0-9a-f]{12})\]\]")
_MARKER_REACH = 4000
"""How far from its end, in tokens, a prompt may have its marker."""


class Replay:
    """The staging side. A server that is started with `environment` plays what is staged here."""

    def __init__(self, folder):
        self._folder = Path(folder)
        install_plugin(folder, __name__)
        search_path = os.pathsep.join([str(folder), str(Path(__file__).parents[2])])
        self.environment = {"PYTHONPATH": search_path, _FOLDER_VARIABLE: str(folder)}

    def stage(self, *turns, pace=0, timed=False):
        """Returns the marker. Turn k plays after k tool calls, and each step takes at least `pace` seconds."""
        key = secrets.token_hex(6)
        staged = {"turns": list(map(o200k.encode, turns)), "pace": pace, "timed": timed}
        (self._folder / key).write_text(json.dumps(staged))
        return f"[[replay {key}]]"

    def step_times(self, marker):
        """When the engine made each token of a `timed` play that has ended, by `time.monotonic`."""
        return json.loads((self._folder / f"{_MARKER.fullmatch(marker)[1]}.times").read_text())


@dataclass
class _Play:
    tokens: list[int]
    pace: float = 0
    times_file: Path | None = None
    times: list[float] = field(default_factory=list)

    def token_at(self, position):
        """Past the end, the last token repeats."""
        if self.times_file:
            self.times.append(time.monotonic())
            if position == len(self.tokens) - 1:
                self.times_file.write_text(json.dumps(self.times))
        return self.tokens[min(position, len(self.tokens) - 1)]


def register():
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    target = "sglang.srt.managers.tp_worker.TpModelWorker.forward_batch_generation"
    HookRegistry.register(target, _forward, HookType.AROUND)


def _forward(run_model, worker, batch, *arguments, **options):
    import torch
    from sglang.srt.managers.utils import GenerationBatchResult

    for request in batch.reqs:
        if not hasattr(request, "replayed"):
            request.replayed = _find(request.origin_input_ids)
    if not (any(request.replayed for request in batch.reqs) or WITHOUT_THE_MODEL in os.environ):
        return run_model(worker, batch, *arguments, **options)
    plays = [request.replayed or _Play(o200k.EOS[:1]) for request in batch.reqs]
    if batch.forward_mode.is_decode() or batch.forward_mode.is_mixed():
        time.sleep(max(0, getattr(worker, "last_step", 0) + max(play.pace for play in plays) - time.monotonic()))
        worker.last_step = time.monotonic()
    # Under the overlap scheduler a request's own list of output is a step behind, and the batch's lengths are not.
    rows = zip(plays, batch.reqs, batch.seq_lens_cpu.tolist(), strict=True)
    chosen = [play.token_at(max(length - len(request.origin_input_ids), 0)) for play, request, length in rows]
    return GenerationBatchResult(
        logits_output=_logits_output(batch, chosen), next_token_ids=torch.tensor(chosen), can_run_cuda_graph=False
    )


def _logits_output(batch, chosen):
    """A token's alternatives are itself and the ids after it, each less likely than the last."""
    import torch
    from sglang.srt.layers.logits_processor import LogitsProcessorOutput

    output = LogitsProcessorOutput(next_token_logits=None)
    if batch.return_logprob:
        ranks = [torch.arange(count) for count in batch.top_logprobs_nums]
        output.input_token_logprobs = torch.zeros(0)  # SGLang looks for these after a retraction.
        output.next_token_logprobs = torch.full([len(chosen)], -0.1)
        output.next_token_top_logprobs_val = [-0.1 - each for each in ranks]
        output.next_token_top_logprobs_idx = [token + each for token, each in zip(chosen, ranks, strict=True)]
    return output


def _find(prompt):
    *before, after = _MARKER.split(o200k.decode(list(prompt[-_MARKER_REACH:])))
    if not before:
        return None
    file = Path(os.environ[_FOLDER_VARIABLE]) / before[-1]
    staged = _read(file)
    tokens = staged["turns"][min(after.count("<|call|>"), len(staged["turns"]) - 1)]
    return _Play(tokens, staged["pace"], file.with_suffix(".times") if staged["timed"] else None)


@functools.lru_cache(maxsize=1024)
def _read(file):
    return json.loads(file.read_text())
