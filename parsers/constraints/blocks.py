"""Pieces of an xgrammar structural tag, as plain JSON. A grammar ends before the stop token, which the engine adds."""

from parsers.conversation import Json
from parsers.vocabulary import Vocabulary


def token(token_id: int) -> Json:
    """Control tokens go in by id: written as a string, the model could spell one from ordinary tokens."""
    # xgrammar shares masks between grammars by a hash that leaves token ids out, so a plain `token` format can get
    # the mask of another request's token. The second branch matches nothing, and puts the id into the hash.
    return ebnf(f'root ::= Token({token_id}) | never "{token_id}"\nnever ::= never')


def ebnf(rules: str) -> Json:
    return {"type": "grammar", "grammar": rules}


def literal(text: str) -> Json:
    return {"type": "const_string", "value": text}


def sequence(*elements: Json) -> Json:
    return elements[0] if len(elements) == 1 else {"type": "sequence", "elements": list(elements)}


def either(*elements: Json) -> Json:
    return elements[0] if len(elements) == 1 else {"type": "or", "elements": list(elements)}


def optional(content: Json) -> Json:
    return {"type": "optional", "content": content}


def repeated(content: Json) -> Json:
    return {"type": "star", "content": content}


def free_text(vocabulary: Vocabulary, max_tokens: int | None = None) -> Json:
    """Any ordinary tokens."""
    if max_tokens is not None:
        max_tokens = min(max_tokens, 2**31 - 1)  # xgrammar refuses more.
    return {"type": "any_tokens", "exclude_tokens": sorted(vocabulary.control_names), "max_tokens": max_tokens}


def some_text(vocabulary: Vocabulary) -> Json:
    """One ordinary token or more."""
    first = {"type": "exclude_token", "exclude_tokens": sorted(vocabulary.control_names)}
    return sequence(first, free_text(vocabulary))
