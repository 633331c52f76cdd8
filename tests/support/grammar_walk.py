"""Random walks through a format's grammar, compiled by the real llguidance or xgrammar the way SGLang does it."""

import functools
import random

import llguidance
import numpy
from tokenizers import Tokenizer

from parsers.grammar.ebnf.outline import Outline
from parsers.grammar.ebnf.writer import control_spellings, to_ebnf
from parsers.grammar.lark import LarkWriter
from parsers.grammar.validation import parser_limits
from runtime.model_files import tokenizer_json
from tests.support.parsing import model_files

MAX_TOKENS = 3000
# Walks that are running long take the first of these that is allowed, which tends to close what is open.
_CLOSERS = [b'"', b"}", b"]", b")", b",", b":", b"0", b"\n"]
# Chance would never spell these: tags that are text in some vocabularies, and the end of an address and of a patch.
_TAGS = [b"</think>", b"</think>", b"<think>", b"<tool_call>", b"<function=", b'.org"', b"\n*** End"]


class Walker:
    """Stands in for a model with random weights: only the token mask gives its output any structure."""

    def __init__(self, folder, files=None):
        files = files or model_files(folder)
        self.vocabulary, self.stop_tokens = files.vocabulary, sorted(files.eos_tokens)
        self.size = max(files.config.get("vocab_size", 0), self.vocabulary.size)
        self._prepare(tokenizer_json(folder, files.name).decode())
        single_bytes = {piece: token for token, piece in self.vocabulary.pieces.items() if len(piece) == 1}
        self._tags = [[single_bytes[bytes([byte])] for byte in reversed(tag)] for tag in _TAGS]
        self._controls = numpy.array(sorted(self.vocabulary.control_names))
        self._ascii = numpy.array([token for piece, token in single_bytes.items() if piece.isascii()])
        self._closers = numpy.array([single_bytes[piece] for piece in _CLOSERS if piece in single_bytes])

    def _prepare(self, spec):
        self._tokenizer = llguidance.LLTokenizer(spec, self.size, self.stop_tokens)

    def matcher(self, grammar):
        return self.lark_matcher(LarkWriter().write(grammar))

    def lark_matcher(self, lark):
        matcher = llguidance.LLMatcher(self._tokenizer, lark, log_level=0, limits=parser_limits(lark))
        assert not matcher.is_error(), matcher.get_error()
        return matcher

    def allowed(self, matcher):
        """The next token's mask, as one boolean for each id."""
        mask = matcher.compute_bitmask()
        assert not matcher.is_error(), matcher.get_error()
        return self._unpacked(numpy.frombuffer(mask, "uint8"))

    def take(self, matcher, token):
        return token in self.stop_tokens or matcher.consume_token(token)

    def _unpacked(self, mask):
        return numpy.unpackbits(mask, count=self.size, bitorder="little").view(bool)

    def accepts(self, grammar, tokens):
        """Whether the grammar lets `tokens` through and then allows a stop token. Leave the stop token out."""
        matcher = self.matcher(grammar)
        if not all(self.take(matcher, token) for token in tokens):
            return False
        return bool(self.allowed(matcher)[self.stop_tokens].all())

    def obstacle(self, matcher, tokens):
        """Where a sampler couldn't write these tokens, which end with a stop token. None if it could."""
        for count, token in enumerate(tokens):
            mask = matcher.compute_bitmask()
            if matcher.is_error() or not (mask[token // 8] >> token % 8 & 1 and self.take(matcher, token)):
                error = matcher.get_error().partition("\n")[0]
                return f"{self.vocabulary.decode(tokens[:count])!r}, then {self.vocabulary.decode([token])!r} {error}"
        return None

    def walk(self, grammar, seed, patience=40, ending=()):
        """Ids up to and including a stop token. After `patience` tokens it heads for the end.

        `ending` has the tokens that close a string, in a syntax where no quote does.
        """
        rng, matcher, tokens = random.Random(seed), self.matcher(grammar), []
        tag = []
        while not (tokens and tokens[-1] in self.stop_tokens):
            assert len(tokens) < MAX_TOKENS, f"the walk does not end: {self.vocabulary.decode(tokens)[:500]!r}"
            allowed = self.allowed(matcher)
            assert allowed.any(), f"a dead end after {self.vocabulary.decode(tokens)!r}"
            if not tag and ending and len(tokens) > patience and rng.random() < 0.3:
                tag = list(reversed(ending))
            if not tag and rng.random() < 0.05:
                tag = list(rng.choice(self._tags))
            if tag and not allowed[tag[-1]]:
                tag = []
            token = tag.pop() if tag else self._choose(allowed, rng, hurry=len(tokens) > patience)
            assert self.take(matcher, token), f"the mask allows {token}, and the matcher refuses it"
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


class XgrammarWalker(Walker):
    """It imports torch, which takes seconds."""

    def _prepare(self, spec):
        import transformers
        import xgrammar

        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(spec))
        info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=self.size, stop_token_ids=self.stop_tokens)
        self._compiler, self._mask = xgrammar.GrammarCompiler(info), xgrammar.allocate_token_bitmask(1, self.size)

    def matcher(self, grammar):
        import xgrammar

        ebnf = to_ebnf(Outline(grammar), control_spellings(self.vocabulary))
        return xgrammar.GrammarMatcher(self._compiler.compile_grammar(ebnf))

    def allowed(self, matcher):
        matcher.fill_next_token_bitmask(self._mask)
        return self._unpacked(self._mask.numpy().view("uint8"))

    def take(self, matcher, token):
        return matcher.accept_token(token)


walker = functools.cache(Walker)
"""The one walker of a model folder."""
xgrammar_walker = functools.cache(XgrammarWalker)
