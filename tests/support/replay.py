"""Makes real SGLang emit staged tokens, through a plugin that takes the place of its forward pass.

The scheduler, the radix cache and the way out of the engine stay real. Prompts with no marker run the model.
"""

import functools
import json
import os
import re
import secrets
import time
from pathlib import Path

from tests.support import o200k

_FOLDER_VARIABLE = "REPLAY_FOLDER"
_MARKER = re.compile(r"\[\[replay ([0-9a-f]{12})\]\]")
_MARKER_REACH = 4000
"""How far from its end, in tokens, a prompt may have its marker."""


class Replay:
    """The staging side. A server that is started with `environment` plays what is staged here."""

    def __init__(self, folder):
        self._folder = Path(folder)
        plugin = self._folder / "replay-0.dist-info"
        plugin.mkdir()
        (plugin / "METADATA").write_text("Metadata-Version: 2.1\nName: replay\nVersion: 0\n")
        (plugin / "entry_points.txt").write_text(f"[sglang.srt.plugins]\nreplay = {__name__}:register\n")
        search_path = os.pathsep.join([str(folder), str(Path(__file__).parents[2])])
        self.environment = {"PYTHONPATH": search_path, _FOLDER_VARIABLE: str(folder)}

    def stage(self, *turns, pace=0):
        """Returns the marker. Turn k plays after k tool calls, and each step takes at least `pace` seconds."""
        key = secrets.token_hex(6)
        (self._folder / key).write_text(json.dumps({"turns": list(map(o200k.encode, turns)), "pace": pace}))
        return f"[[replay {key}]]"


def register():
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    target = "sglang.srt.managers.tp_worker.TpModelWorker.forward_batch_generation"
    HookRegistry.register(target, _forward, HookType.AROUND)


def _forward(run_model, worker, batch, *arguments, **options):
    import torch
    from sglang.srt.layers.logits_processor import LogitsProcessorOutput
    from sglang.srt.managers.utils import GenerationBatchResult

    for request in batch.reqs:
        if not hasattr(request, "replayed"):
            request.replayed = _find(request.origin_input_ids)
    if not any(request.replayed for request in batch.reqs):
        return run_model(worker, batch, *arguments, **options)
    plays = [request.replayed or (o200k.EOS[:1], 0) for request in batch.reqs]
    positions = (len(request.output_ids) for request in batch.reqs)
    chosen = [tokens[min(position, len(tokens) - 1)] for (tokens, _), position in zip(plays, positions, strict=True)]
    if batch.forward_mode.is_decode():
        time.sleep(max(0, getattr(worker, "last_step", 0) + max(pace for _, pace in plays) - time.monotonic()))
        worker.last_step = time.monotonic()
    return GenerationBatchResult(
        logits_output=LogitsProcessorOutput(next_token_logits=None),
        next_token_ids=torch.tensor(chosen),
        can_run_cuda_graph=False,
    )


def _find(prompt):
    *before, after = _MARKER.split(o200k.decode(list(prompt[-_MARKER_REACH:])))
    if not before:
        return None
    staged = _read(before[-1])
    return staged["turns"][min(after.count("<|call|>"), len(staged["turns"]) - 1)], staged["pace"]


@functools.lru_cache(maxsize=1024)
def _read(key):
    return json.loads((Path(os.environ[_FOLDER_VARIABLE]) / key).read_text())
