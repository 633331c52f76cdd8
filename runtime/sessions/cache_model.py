"""What one rank's radix cache holds, worked out from the prompts that were sent to it.

Like the engine, the model keeps the blocks of running prompts, and evicts the others in the order of their last use,
from a prompt's end backwards. A block is known by the checksum of all up to its end. So a system prompt that sessions
share counts once, and what a branch or a compaction leaves behind ages out.
"""

import bisect
import itertools
from collections import Counter, OrderedDict
from collections.abc import Iterator

from runtime.sessions.pauses import Pause
from runtime.sessions.prefixes import BLOCK_TOKENS, PromptChecksums

# The engine may hold less than it says, if others use it too or its windows run out, or more, with a storage tier.
_FURTHEST_CORRECTION = 8
_SHRINK = 0.9
_GROW = 1.05
_RECOVERY = 0.002
"""The share of what was taken off the capacity that each foreseen hit gives back."""


class CacheModel:
    def __init__(self, stated_capacity: int) -> None:
        self.stated_capacity = stated_capacity
        self.capacity: float = stated_capacity
        """In tokens, as corrected by what the engine has reported."""
        self._running = Counter[int]()
        """How many running prompts have each block."""
        self._idle: OrderedDict[int, Pause] = OrderedDict()
        """The next to be evicted comes first. Each has the pause of the session that used it last."""
        self._loose_tokens = 0
        """All tokens so far that were outside a prompt's whole blocks. Each 128 make a block with a negative name."""

    @property
    def running_tokens(self) -> int:
        return len(self._running) * BLOCK_TOKENS

    @property
    def held_tokens(self) -> int:
        return (len(self._running) + len(self._idle)) * BLOCK_TOKENS

    def cached_tokens(self, prompt: PromptChecksums) -> int:
        first_missing = bisect.bisect(prompt.blocks, False, lo=1, key=self._lacks)
        return (first_missing - 1) * BLOCK_TOKENS

    def fits_beside_running(self, tokens: int) -> bool:
        return not self._running or self.running_tokens + tokens <= self.capacity

    def evicted_by(self, tokens: int) -> set[Pause]:
        """The pauses of the sessions that would lose blocks to so many new tokens."""
        excess = max(self.held_tokens + tokens - int(self.capacity), 0)
        return set(itertools.islice(self._idle.values(), excess // BLOCK_TOKENS))

    def idle_tokens(self) -> Iterator[tuple[Pause, int]]:
        for pause, blocks in Counter(self._idle.values()).items():
            yield pause, blocks * BLOCK_TOKENS

    def take(self, prompt: PromptChecksums, continued: Pause | None) -> None:
        """A prompt starts to run. If it repeats the reply before the pause `continued`, that is counted only once."""
        blocks = prompt.blocks[1:]
        for block in itertools.chain(blocks, continued.loose_blocks if continued else ()):
            self._idle.pop(block, None)
        self._running.update(blocks)
        self._evict()

    def release(self, prompt: PromptChecksums, further_tokens: int, pause: Pause) -> None:
        """`further_tokens` are those that the engine holds beyond the prompt, such as the reply."""
        first_loose = self._loose_tokens // BLOCK_TOKENS
        self._loose_tokens += len(prompt) % BLOCK_TOKENS + further_tokens
        pause.loose_blocks = range(-(self._loose_tokens // BLOCK_TOKENS), -first_loose)
        for block in pause.loose_blocks:
            self._idle[block] = pause
        self._unlock(prompt, pause)
        self._evict()

    def give_up(self, prompt: PromptChecksums, cached_tokens: int, pause: Pause) -> None:
        """For a prompt that was never prefilled. It has added nothing to what was cached of it before."""
        self._unlock(prompt, pause)
        for block in prompt.blocks[1 + cached_tokens // BLOCK_TOKENS :]:
            self._idle.pop(block, None)

    def forget_idle(self) -> None:
        self._idle.clear()

    def correct(self, pause: Pause, model_had_it: bool, engine_had_it: bool) -> None:
        """For a prompt that repeated the whole prompt before `pause`."""
        if model_had_it and not engine_had_it:
            while self._idle and next(iter(self._idle.values())).began_at <= pause.began_at:
                self._idle.popitem(last=False)  # The engine has evicted what is older, too.
            lowest = max(self.capacity * _SHRINK, self.stated_capacity / _FURTHEST_CORRECTION)
            self.capacity = min(max(self.held_tokens, lowest), self.capacity)
        elif engine_had_it and not model_had_it:
            self.capacity = min(self.capacity * _GROW, self.stated_capacity * _FURTHEST_CORRECTION)
        elif engine_had_it and self.capacity < self.stated_capacity:
            self.capacity += (self.stated_capacity - self.capacity) * _RECOVERY

    def _lacks(self, block: int) -> bool:
        return block not in self._idle and block not in self._running

    def _evict(self) -> None:
        excess_blocks = len(self._running) + len(self._idle) - int(self.capacity) // BLOCK_TOKENS
        for _ in range(min(excess_blocks, len(self._idle))):
            self._idle.popitem(last=False)

    def _unlock(self, prompt: PromptChecksums, pause: Pause) -> None:
        for block in reversed(prompt.blocks[1:]):
            others = self._running.pop(block) - 1
            if others:
                self._running[block] = others
            else:
                self._idle[block] = pause
