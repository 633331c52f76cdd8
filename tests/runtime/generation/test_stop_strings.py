import random

import pytest

from runtime.generation.choices.stop_strings import StopStrings


def expected(text, stops):
    for end in range(len(text) + 1):
        if found := [len(stop) for stop in stops if text[:end].endswith(stop)]:
            return text[: end - max(found)]
    return text


def unsettled(text, stops):
    """The longest ending that may still become a stop string."""
    return next(text[at:] for at in range(len(text) + 1) if any(stop.startswith(text[at:]) for stop in stops))


@pytest.mark.parametrize("seed", range(5))
def test_any_pieces_are_cut_at_the_same_place_and_held_no_longer_than_needed(seed):
    rng = random.Random(seed)

    def word(longest):
        return "".join(rng.choices("aab.\n🦩", k=rng.randint(1, longest)))

    for _ in range(500):
        stops, pieces = [word(5) for _ in range(rng.randint(1, 4))], [word(6) for _ in range(8)]
        cutter, fed, written = StopStrings(stops), "", ""
        for piece in pieces:
            fed, written = fed + piece, written + cutter.feed(piece)
            if cutter.cut:
                assert cutter.found in stops and fed.startswith(written + cutter.found)
                break
            assert written + unsettled(fed, stops) == fed, (stops, pieces)
        assert written + cutter.release() == expected("".join(pieces), stops), (stops, pieces)
