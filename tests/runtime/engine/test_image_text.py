"""The text round an image keeps the ids that it was given. tests/sglang holds whole prompts to real processors."""

from types import SimpleNamespace

from runtime.engine.internals.images import with_given_text

PIECES = ["<turn>", "<image>", "<frame>", "a", "b", "ab", "\n", "\N{COMBINING ACUTE ACCENT}", "á"]
TOKENIZER = SimpleNamespace(
    get_added_vocab=lambda: {piece: token for token, piece in enumerate(PIECES[:3])},
    decode=lambda tokens: "".join(PIECES[token] for token in tokens),
)


def ids(pieces):
    return [PIECES.index(piece) for piece in pieces.split(" ")]


def test_each_stretch_gets_its_own_spelling_back_unless_the_processor_changed_its_text():
    given = ids("ab <turn> a b <turn> a b <image> ab")
    processed = ids("ab <turn> ab <turn> ab \n <frame> <image> <image> <frame> ab")
    expected = ids("ab <turn> a b <turn> ab \n <frame> <image> <image> <frame> ab")
    assert with_given_text(processed, given, TOKENIZER) == expected


def test_a_stretch_that_the_tokenizer_normalised_gets_its_spelling_back_and_so_do_later_ones():
    given = ids("<image> a \N{COMBINING ACUTE ACCENT} <turn> a b")
    assert with_given_text(ids("<image> á <turn> ab"), given, TOKENIZER) == given
