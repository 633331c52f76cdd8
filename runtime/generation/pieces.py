"""Token ids as text that a person can read, one piece for each."""

from collections.abc import Iterable

from parsers.conversation import Json
from parsers.tokens.vocabulary import Decoder, Vocabulary


class Speller:
    """Spells one run of tokens. A character that spans several tokens belongs to the last of them."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._decoder = Decoder(vocabulary)

    def piece(self, token: int) -> str:
        text = self._decoder.feed(token)
        if text is not None:
            return text
        unfinished_character = self._decoder.flush()
        return unfinished_character + self._vocabulary.control_names.get(token, "")

    def is_control(self, token: int) -> bool:
        return token not in self._vocabulary.pieces


def spelled_out(tokens: Iterable[int], vocabulary: Vocabulary) -> Json:
    """`controls` has the positions of the control tokens, since text can spell one's name without being one."""
    speller = Speller(vocabulary)
    ids = list(tokens)
    return {
        "ids": ids,
        "pieces": [speller.piece(token) for token in ids],
        "controls": [position for position, token in enumerate(ids) if speller.is_control(token)],
    }
