from collections.abc import Sequence

from runtime.engine.base import Logprob, Prefill, engine_error
from runtime.errors import ApiError
from runtime.generation.choices.choice import Choice
from runtime.generation.choices.exact import ExactTokens
from runtime.generation.choices.output import Listener
from runtime.generation.plan import Sampling


class ExactReceiver:
    """Stands between the engine and a choice, and keeps the exact tokens in the choice's output.

    Only a request that asks for them has one, so other requests' tokens don't pass through here.
    """

    def __init__(self, choice: Choice, prompt: ExactTokens, sampling: Sampling, listener: Listener) -> None:
        """All the choices of a prompt share `prompt`. The engine sends its logprobs to the first of them."""
        self._choice = choice
        self._sampling = sampling
        self._listener = listener
        self._prompt = choice.output.exact_prompt = prompt
        self._drawn = choice.output.exact_output = ExactTokens()
        self.flush = choice.flush

    def on_prefill(self, prefill: Prefill) -> None:
        if self._choice.ended.done():
            return
        self._prompt.logprobs.extend(_cut(row, self._sampling.prompt_logprobs) for row in prefill.logprobs or ())
        if self._sampling.prompt_logprobs is not None and len(self._prompt.logprobs) != len(self._prompt.ids) - 1:
            self.on_failure(engine_error("it left out logprobs of the prompt"))
            return
        self._choice.on_prefill(prefill)
        self._listener.begin_exact_tokens(self._choice.output)

    def on_tokens(self, tokens: Sequence[int], logprobs: Sequence[Logprob] | None = None) -> None:
        """One at a time, because a stop string may end the choice within a step. What follows it is not kept."""
        if self._sampling.only_scores:
            return
        for position, token in enumerate(tokens):
            if self._choice.ended.done():
                return
            self._drawn.ids.append(token)
            if logprobs and self._sampling.top_logprobs is not None:
                self._drawn.logprobs.extend([_cut(logprobs[position], self._sampling.top_logprobs)])
            self._choice.on_tokens((token,))
        self._listener.add_exact_tokens(self._choice.output)

    def on_finish(self, cut_off: bool) -> None:
        self._choice.on_finish(cut_off or self._sampling.only_scores)

    def on_failure(self, error: ApiError) -> None:
        self._choice.on_failure(error)


def _cut(row: Logprob, alternatives: int | None) -> Logprob:
    """The engine gives the prompt and the output the same number of alternatives: the larger that was asked for."""
    return row._replace(top_tokens=row.top_tokens[:alternatives], top_logprobs=row.top_logprobs[:alternatives])
