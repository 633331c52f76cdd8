"""Two mends for NGRAM, which drafts from a corpus of what the engine has written. They run in each scheduler.

The corpus is one for all requests, whatever their `cache_salt`. A request is then faster when it repeats another's
text, which would let one API key guess another's output. The corpus takes any 32-bit number for a token, so here each
salt has a range of numbers to itself.

At `--speculative-ngram-max-bfs-breadth 1`, SGLang tells the attention kernels that drafts are chains, and some then
skip the mask. But the corpus still makes trees, whose nodes would see other branches. Here they are made chains.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from runtime.engine.internals.hooks import wrap


def mend_ngram_drafts() -> None:
    wrap("speculative.ngram_worker.NGRAMWorker._prepare_draft_tokens", _draft)


def _draft(draft: Callable[..., Any], worker: Any, batch: Any) -> tuple[Any, Any]:
    """Each pass reads the corpus here, and later adds the same requests' tokens to it."""
    if not isinstance(worker.ngram_corpus, SaltedCorpus):
        worker.ngram_corpus = SaltedCorpus(worker.ngram_corpus, worker.model_runner.model_config.vocab_size)
    worker.ngram_corpus.begin_pass([request.cache_salt for request in batch.reqs])
    tokens, ancestry = draft(worker, batch)
    return as_chains(tokens, ancestry, worker.draft_token_num) if worker.topk == 1 else (tokens, ancestry)


class SaltedCorpus:
    """Stands in for SGLang's corpus. Requests with no salt keep their own ids, and so find an external corpus."""

    def __init__(self, corpus: Any, vocabulary_size: int) -> None:
        self._corpus = corpus
        self._vocabulary_size = vocabulary_size
        self._offset_by_salt: dict[str | None, int] = {None: 0}
        self._offsets: list[int] = []

    def begin_pass(self, salts: Sequence[str | None]) -> None:
        new_salts = {salt for salt in salts if salt not in self._offset_by_salt}
        if (len(self._offset_by_salt) + len(new_salts)) * self._vocabulary_size > 2**31:  # After thousands of salts.
            self._corpus.synchronize()
            self._corpus.reset()
            self._offset_by_salt = {None: 0}
        known = self._offset_by_salt
        self._offsets = [known.setdefault(salt, len(known) * self._vocabulary_size) for salt in salts]

    def batch_get(self, request_ids: list[str], tails: list[list[int]], lengths: list[int]) -> tuple[Any, Any]:
        tokens, ancestry = self._corpus.batch_get(request_ids, self._shifted(tails), lengths)
        return tokens % self._vocabulary_size, ancestry

    def batch_put(self, tails: list[list[int]]) -> None:
        self._corpus.batch_put(self._shifted(tails))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._corpus, name)

    def _shifted(self, tails: list[list[int]]) -> list[list[int]]:
        rows = zip(tails, self._offsets, strict=True)
        return [[token + offset for token in tail] if offset else tail for tail, offset in rows]


def as_chains(tokens: Any, ancestry: Any, width: int) -> tuple[Any, Any]:
    """Each tree's longest path comes first, and its other nodes follow. A wrong draft is only rejected."""
    trees = ancestry.reshape(-1, width, width)
    longest_paths = trees[np.arange(len(trees)), trees.sum(axis=2).argmax(axis=1)]
    order = np.argsort(longest_paths == 0, axis=1, kind="stable")
    chains = np.take_along_axis(tokens.reshape(-1, width), order, axis=1)
    return chains.flatten(), np.tile(np.tri(width, dtype=ancestry.dtype).flatten(), len(trees))
