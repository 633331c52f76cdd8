"""`--record-sessions`: writes the steps that have ended to the store, in batches that no request waits for."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence

import orjson
import zstandard

from parsers.conversation import Json
from parsers.tokens.vocabulary import Vocabulary
from runtime.generation.pieces import spelled_out
from runtime.generation.step_report import StepReport
from runtime.store import packed_tokens
from runtime.store.recordings import ChainSize, RecordedStep, RecordingStore, StoredStep
from runtime.telemetry.metrics import Metrics

_MOST_WAITING_TOKENS = 16_000_000
_TOKENS_FOR_A_REPORT = 500
"""As much memory as the rest of a report takes."""
_STEPS_PER_WRITE = 100
_LONGEST_CHAIN = 256
_MOST_CHAIN_BYTES = 8 << 20
"""Reading a step loads its whole chain, and unpacks all that it rests on."""
_PURGES_PER_FILLING = 32


class Recorder:
    def __init__(self, store: RecordingStore, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._waiting: list[tuple[StepReport, str]] = []
        self._waiting_tokens = Counter[str]()
        """By owner."""
        self._bytes_since_purge = 0
        self._writing = asyncio.Lock()

    def add(self, report: StepReport, vocabulary: Vocabulary) -> None:
        """A tenant that has less than an equal share of the queue may pass its limit, up to twice that in all."""
        owner, tokens = report.caller.owner, self._waiting_tokens
        is_below_its_share = (tokens[owner] + _weight(report)) * len({owner, *tokens}) <= _MOST_WAITING_TOKENS
        if tokens.total() + _weight(report) > _MOST_WAITING_TOKENS * (2 if is_below_its_share else 1):
            self._metrics.unrecorded_steps += 1
            return
        tokens[owner] += _weight(report)
        self._waiting.append((report, vocabulary.fingerprint))

    async def write_waiting(self) -> None:
        """Those that come meanwhile are left for the next call, so that this ends however busy the server is."""
        async with self._writing:
            for _ in range(0, len(self._waiting), _STEPS_PER_WRITE):
                batch = self._waiting[:_STEPS_PER_WRITE]
                del self._waiting[:_STEPS_PER_WRITE]
                try:
                    self._bytes_since_purge += await self._write(batch)
                except Exception:
                    self._metrics.unrecorded_steps += len(batch)
                    for report, _vocabulary in batch:
                        report.step.chain = None
                    raise
                finally:
                    for report, _vocabulary in batch:
                        self._waiting_tokens -= Counter({report.caller.owner: _weight(report)})
                if self._bytes_since_purge * _PURGES_PER_FILLING > self._store.most_bytes:
                    self._bytes_since_purge = 0
                    await self._store.purge()

    async def _write(self, batch: Sequence[tuple[StepReport, str]]) -> int:
        chains = {report.previous.chain for report, _ in batch if report.previous and report.previous.chain}
        open_chains = await self._store.open_chains(chains)
        recorded = await asyncio.to_thread(lambda: [_pack(*waiting, open_chains) for waiting in batch])
        return await self._store.add(recorded)


def _weight(report: StepReport) -> int:
    earlier = len(report.previous.prompt) if report.previous else 0
    return len(report.step.prompt) + earlier + report.output_tokens.total() + _TOKENS_FOR_A_REPORT


def _pack(report: StepReport, vocabulary: str, open_chains: dict[str, ChainSize]) -> RecordedStep:
    """It joins the chain of the step before it, unless that is full, old, deleted or was never written."""
    step, base = report.step, report.previous
    if base and base.chain and _has_room(open_chains.get(base.chain)):
        step.chain = base.chain
    else:
        step.chain, base = step.id, None
    prompt = packed_tokens.pack(step.prompt.tokens, base.prompt.tokens if base else None)
    size = open_chains.setdefault(step.chain, ChainSize())
    size.steps += 1
    size.bytes += len(prompt)
    outputs = [
        {"choice": drawn.choice, "lead_in": drawn.lead_in and drawn.lead_in.tolist(), "ids": drawn.ids.tolist()}
        for drawn in report.drawn
    ]
    to_unix_time = time.time() - time.monotonic()
    return RecordedStep(
        report.caller.tenant,
        step.strand.session,
        step.chain,
        base.id if base else None,
        round(report.ended_at + to_unix_time, 6),
        _summary(report, round(report.began_at + to_unix_time, 6)),
        prompt,
        zstandard.compress(orjson.dumps({"vocabulary": vocabulary, "outputs": outputs})),
    )


def _has_room(chain: ChainSize | None) -> bool:
    return chain is not None and chain.steps < _LONGEST_CHAIN and chain.bytes < _MOST_CHAIN_BYTES


def _summary(report: StepReport, started_at: float) -> Json:
    return {
        "id": report.step.id,
        "previous_step": report.previous.id if report.previous else None,
        "request_id": report.caller.request_id,
        "response_id": report.caller.log_fields.get("response_id"),
        "model": report.caller.model_name,
        "started_at": started_at,
        **report.stage_times(),
        "prompt_tokens": report.prefill.prompt_tokens,
        "cached_tokens": report.prefill.cached_tokens,
        "output_tokens": report.output_tokens.total(),
        "outcome": report.outcome,
        "repairs": report.repairs,
        "miss": report.miss,
    }


def with_tokens(step: StoredStep, vocabulary: Vocabulary) -> Json:
    """The step as its route returns it. This is work for a thread."""
    written = orjson.loads(zstandard.decompress(step.outputs))

    def spelled(ids: list[int]) -> Json:
        if written["vocabulary"] == vocabulary.fingerprint:
            return spelled_out(ids, vocabulary)
        return {"ids": ids, "pieces": [f"[{token}]" for token in ids], "controls": []}

    outputs = [
        spelled(output["ids"])
        | {"choice": output["choice"], "lead_in": output["lead_in"] and spelled(output["lead_in"])}
        for output in written["outputs"]
    ]
    return step.summary | {"prompt": spelled(packed_tokens.unpack(step.prompts)), "outputs": outputs}
