"""Which beginnings of prompts one rank has prefilled lately. It keeps checksums, never tokens.

A prompt is remembered by the checksum of its beginning up to each whole block, and up to its end. So a later prompt is
recognised to the block wherever it branches off, and to the token where it extends a whole earlier prompt. The second
tells sessions apart whose first messages are shorter than a block.
"""

import bisect

from xxhash import xxh3_64_intdigest as checksum_of

from parsers.tokens.vocabulary import TokenIds

BLOCK_TOKENS = 128
REPLY_OPENING_TOKENS = 4
"""A prompt's last tokens open the reply, as `<think>` does, and a later prompt may not repeat them."""
_CHECKSUMS_PER_HALF = 100_000
"""Over twelve million tokens, which is more than a rank's cache holds."""


class PromptChecksums:
    def __init__(self, prompt: TokenIds, salt: str) -> None:
        """Prompts with different salts have nothing in common."""
        self.tokens = memoryview(prompt)
        checksum = checksum_of(salt.encode())
        self.blocks = [checksum]
        """At index n, the checksum of the first n blocks."""
        for end in range(BLOCK_TOKENS, len(prompt) + 1, BLOCK_TOKENS):
            checksum = checksum_of(self.tokens[end - BLOCK_TOKENS : end], checksum)
            self.blocks.append(checksum)

    def __len__(self) -> int:
        return len(self.tokens)

    def up_to(self, length: int) -> int:
        whole_blocks = length // BLOCK_TOKENS
        return checksum_of(self.tokens[whole_blocks * BLOCK_TOKENS : length], self.blocks[whole_blocks])

    def shared_with(self, other: "PromptChecksums") -> int:
        """How many first tokens the two have in common. With different salts, it finds a block's at most."""
        blocks = range(min(len(self.blocks), len(other.blocks)))
        first_unequal = bisect.bisect(blocks, False, lo=1, key=lambda index: self.blocks[index] != other.blocks[index])
        start = (first_unequal - 1) * BLOCK_TOKENS
        end = min(start + BLOCK_TOKENS, len(self), len(other))
        return next((at for at in range(start, end) if self.tokens[at] != other.tokens[at]), end)

    def ending(self) -> int:
        """The checksum of all that the session's next prompt will repeat."""
        return self.up_to(max(len(self) - REPLY_OPENING_TOKENS, 0))


class SeenPrefixes:
    """When the newer half is full, the older is forgotten."""

    def __init__(self) -> None:
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def add(self, prompt: PromptChecksums) -> None:
        if len(self._newer) > _CHECKSUMS_PER_HALF:
            self._older, self._newer = self._newer, set()
        self._newer.update(prompt.blocks[1:])
        if len(prompt) > REPLY_OPENING_TOKENS:
            self._newer.add(prompt.ending())

    def longest(self, prompt: PromptChecksums) -> int:
        """How many of the prompt's first tokens have been seen."""
        # A block is added and forgotten no sooner than those before it, so all the seen ones come first.
        first_unseen = bisect.bisect(prompt.blocks, False, lo=1, key=lambda checksum: not self._has(checksum))
        length = (first_unseen - 1) * BLOCK_TOKENS
        for end in range(min(length + BLOCK_TOKENS - 1, len(prompt)), length, -1):
            if self._has(prompt.up_to(end)):
                return end
        return length

    def _has(self, checksum: int) -> bool:
        return checksum in self._newer or checksum in self._older
