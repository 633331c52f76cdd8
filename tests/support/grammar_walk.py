"""Random walks through a format's grammar, compiled by the real xgrammar the way SGLang does it.

It imports torch on first use, which takes seconds.
"""

import functools
import json
import random

from tests.support.parsing import model_files

MAX_TOKENS = 3000
# Walks that are running long take the first of these that is allowed, which tends to close what is open.
_CLOSERS = [b'"', b"}", b"]", b")", b",", b":", b"0", b"\n"]
# Chance would never spell these: tags that are text in some vocabularies, and the end of an address and of a patch.
_TAGS = [b"</think>", b"</think>", b"<think>", b"<tool_call>", b"<function=", b'.org"', b"\n*** End"]


class Walker:
    """Stands in for a model with random weights: only the token mask gives its output any structure."""

    def __init__(self, folder):
        import numpy
        import transformers
        import xgrammar

        files = model_files(folder)
        self.vocabulary, self.stop_tokens = files.vocabulary, sorted(files.eos_tokens)
        self.size = max(files.config.get("vocab_size", 0), self.vocabulary.size)
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
        info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=self.size, stop_token_ids=self.stop_tokens)
        self._compiler = xgrammar.GrammarCompiler(info)
        self._mask = xgrammar.allocate_token_bitmask(1, self.size)
        single_bytes = {piece: token for token, piece in self.vocabulary.pieces.items() if len(piece) == 1}
        self._tags = [[single_bytes[bytes([byte])] for byte in reversed(tag)] for tag in _TAGS]
        self._controls = numpy.array(sorted(self.vocabulary.control_names))
        self._ascii = numpy.array([token for piece, token in single_bytes.items() if piece.isascii()])
        self._closers = numpy.array([single_bytes[piece] for piece in _CLOSERS if piece in single_bytes])

    def matcher(self, grammar):
        """`grammar` is a structural tag's format, or EBNF."""
        import xgrammar

        if isinstance(grammar, str):
            return xgrammar.GrammarMatcher(self._compiler.compile_grammar(grammar))
        tag = json.dumps({"type": "structural_tag", "format": grammar})
        return xgrammar.GrammarMatcher(self._compiler.compile_structural_tag(tag))

    def allowed(self, matcher):
        """The next token's mask, as one boolean for each id."""
        import numpy

        matcher.fill_next_token_bitmask(self._mask)
        return numpy.unpackbits(self._mask.numpy().view("uint8"), count=self.size, bitorder="little").view(bool)

    def accepts(self, grammar, tokens):
        """Whether the masks let `tokens` through and then allow a stop token. Leave the stop token out."""
        matcher = self.matcher(grammar)
        if not all(self.allowed(matcher)[token] and matcher.accept_token(token) for token in tokens):
            return False
        return bool(self.allowed(matcher)[self.stop_tokens].all())

    def walk(self, grammar, seed, patience=40):
        """Ids up to and including a stop token. After `patience` tokens it heads for the end."""
        rng, matcher, tokens = random.Random(seed), self.matcher(grammar), []
        tag = []
        while not matcher.is_terminated():
            assert len(tokens) < MAX_TOKENS, f"the walk does not end: {self.vocabulary.decode(tokens)[:500]!r}"
            allowed = self.allowed(matcher)
            assert allowed.any(), f"a dead end after {self.vocabulary.decode(tokens)!r}"
            if not tag and rng.random() < 0.05:
                tag = list(rng.choice(self._tags))
            if tag and not allowed[tag[-1]]:
                tag = []
            token = tag.pop() if tag else self._choose(allowed, rng, hurry=len(tokens) > patience)
            assert matcher.accept_token(token), f"the mask allows {token}, and the matcher refuses it"
            tokens.append(token)
        return tokens

    def text(self, grammar, seed, patience=40):
        """What a walk spells, less its stop token."""
        return self.vocabulary.decode(self.walk(grammar, seed, patience)[:-1])

    def _choose(self, allowed, rng, hurry):
        controls, closers, letters = (group[allowed[group]] for group in (self._controls, self._closers, self._ascii))
        stops = [token for token in self.stop_tokens if allowed[token]]
        if stops and rng.random() < (0.7 if hurry else 0.2):
            return rng.choice(stops)
        if len(controls) and rng.random() < (0.5 if hurry else 0.2):
            return int(rng.choice(controls))
        if len(closers) and rng.random() < (0.8 if hurry else 0.2):
            # A quote comes last outside a string, where it would open one more key or item.
            opens_string = closers[0] == self._closers[0] and len(letters) < 60 and len(closers) > 1
            return int(closers[int(opens_string)] if rng.random() < 0.7 else rng.choice(closers))
        if len(letters) and rng.random() < 0.5:
            return int(rng.choice(letters))
        return int(rng.choice(allowed.nonzero()[0]))


walker = functools.cache(Walker)
"""The one walker of a model folder."""
