"""The pauses between a session's steps: which pause a prompt ends, and how long one is worth waiting out.

A session that has been answered is idle, and may never come back. Keeping its tokens takes room from others. If it does
come back, that has saved two prefills: its own, and that of the session which it would have evicted in turn. Both can
be put in seconds of the engine's time. If the engine needs 50 s to fill its whole cache, a session that has a tenth of
the cache costs a tenth of a second for each second that it is kept, and saves 10 s by coming back.

The *hold* is how long sessions are kept: the time that would have paid best over the latest pauses. It is learned apart
for replies that ended in a call, which come back soon, and for answers. Requests that never come back get no hold.
"""

from collections import OrderedDict, deque
from dataclasses import dataclass

from runtime.sessions.clock import Clock
from runtime.sessions.prefixes import PromptChecksums
from runtime.tenants.tenant import Tenant

_MOST_ENDINGS = 50_000
_SAMPLES_OF_EACH_KIND = 512
_MOST_TOKENS_PAST_ENDING = 16
"""The next prompt may also repeat the reply's opening, and so have a whole block in common that ends a little later."""


@dataclass(slots=True, eq=False)
class Pause:
    """From the end of a reply until the session's next prompt, which may never come."""

    tenant: Tenant
    follows_call: bool
    began_at: float
    prompt_tokens: int
    ending: int
    """That of the prompt which it follows."""
    turn_start: int
    """The ending of the turn's first prompt. After an answer most formats drop the reasoning, and branch off there."""
    ended_at: float | None = None
    loose_blocks: range = range(0)
    """Where the cache's model has the reply."""

    def end(self, now: float) -> bool:
        """False if it had ended already."""
        if self.ended_at is not None:
            return False
        self.ended_at = now
        return True


@dataclass(frozen=True, slots=True)
class Holds:
    """In seconds."""

    after_call: float = 0
    after_answer: float = 0

    def cover(self, pause: Pause, now: float) -> bool:
        """Whether its session is still expected back."""
        hold = self.after_call if pause.follows_call else self.after_answer
        return pause.ended_at is None and now - pause.began_at < hold


class Pauses:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.are_final = False
        """Whether no session will come back any more."""
        self._by_ending: OrderedDict[int, Pause] = OrderedDict()
        self._after_calls: deque[Pause] = deque(maxlen=_SAMPLES_OF_EACH_KIND)
        self._after_answers: deque[Pause] = deque(maxlen=_SAMPLES_OF_EACH_KIND)

    def begin(self, tenant: Tenant, prompt: PromptChecksums, previous: Pause | None, follows_call: bool) -> Pause:
        """`previous` is the pause that `prompt` ended."""
        ending = prompt.ending()
        turn_start = previous.turn_start if previous and previous.follows_call else ending
        pause = Pause(tenant, follows_call, self._clock.time(), len(prompt), ending, turn_start)
        self.expect(ending, pause)
        if not follows_call:
            self.expect(turn_start, pause)
        return pause

    def expect(self, ending: int, pause: Pause) -> None:
        """A prompt that goes on from this ending will end this pause."""
        self._by_ending[ending] = pause
        self._by_ending.move_to_end(ending)
        if len(self._by_ending) > _MOST_ENDINGS:
            self._by_ending.popitem(last=False)

    def before(self, prompt: PromptChecksums, seen_tokens: int) -> Pause | None:
        """The pause that this prompt follows, if it continues a session. All its branches find the same one."""
        for length in range(seen_tokens, max(seen_tokens - _MOST_TOKENS_PAST_ENDING, 0), -1):
            if pause := self._by_ending.get(prompt.up_to(length)):
                return pause
        return None

    def learn_from(self, pause: Pause) -> None:
        (self._after_calls if pause.follows_call else self._after_answers).append(pause)

    def best_holds(self, refill_seconds: float) -> Holds:
        """`refill_seconds` is how long the engine takes to prefill as much as its cache holds."""
        if self.are_final:
            return Holds()
        now = self._clock.time()
        return Holds(*(_best_hold(pauses, refill_seconds, now) for pauses in (self._after_calls, self._after_answers)))


def _best_hold(pauses: deque[Pause], refill_seconds: float, now: float) -> float:
    """Tries each pause's length as the hold. One that hasn't ended has cost its room so far, and saved nothing."""

    def length(pause: Pause) -> float:
        return (now if pause.ended_at is None else pause.ended_at) - pause.began_at

    idle_tokens = sum(pause.prompt_tokens for pause in pauses)
    hold = gain = best_hold = best_gain = 0.0
    for pause in sorted(pauses, key=length):
        gain -= idle_tokens * (length(pause) - hold)
        hold = length(pause)
        idle_tokens -= pause.prompt_tokens
        if pause.ended_at is not None:
            gain += 2 * pause.prompt_tokens * refill_seconds
        if gain > best_gain:
            best_hold, best_gain = hold, gain
    return best_hold
