"""A request that only puts its prompt in the engine's cache."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from runtime.engine.base import Abort, Engine, EngineRequest, Logprob, Prefill
from runtime.engine.parameters import SamplingParameters
from runtime.errors import ApiError
from runtime.sessions.slices import OnPrefilled

_TOKENS = 2
"""If a request ends with its prefill, SGLang keeps a sliding-window layer's state for all of its last pass, and not
just for one window. That would push other sessions' windows out."""


def prefill_prefix(engine: Engine, request: EngineRequest, on_prefilled: OnPrefilled) -> Abort:
    """Calls back once, unless it is aborted first."""
    stop_tokens = request.parameters.stop_tokens  # A recurrent model's checkpoints are placed by them.
    parameters = SamplingParameters(max_tokens=_TOKENS, temperature=0, stop_tokens=stop_tokens, ignore_eos=True)
    prefix = replace(request, parameters=parameters, top_logprobs=None, scores_prompt=False)
    return _PrefixRequest(engine, prefix, on_prefilled).abort


class _PrefixRequest:
    def __init__(self, engine: Engine, request: EngineRequest, on_prefilled: OnPrefilled) -> None:
        self._on_prefilled: OnPrefilled | None = on_prefilled
        self._abort: Abort | None = engine.submit(request, self)

    def abort(self) -> None:
        self._on_prefilled = None
        self._leave_engine()

    def on_prefill(self, prefill: Prefill) -> None:
        asyncio.get_running_loop().call_soon(self._report, prefill)

    def on_tokens(self, tokens: Sequence[int], logprobs: Sequence[Logprob] | None = None) -> None:
        pass

    def flush(self) -> None:
        pass

    def on_finish(self, cut_off: bool) -> None:
        asyncio.get_running_loop().call_soon(self._leave_engine)

    def on_failure(self, error: ApiError) -> None:
        asyncio.get_running_loop().call_soon(self._leave_engine)
        asyncio.get_running_loop().call_soon(self._report, error)

    def _report(self, outcome: Prefill | ApiError) -> None:
        on_prefilled, self._on_prefilled = self._on_prefilled, None
        if on_prefilled:
            on_prefilled(outcome)

    def _leave_engine(self) -> None:
        abort, self._abort = self._abort, None  # It refers back to this, and the cycle would keep the prompt.
        if abort:
            abort()
