import json
import random

import jiter
import pytest

from runtime.api.messages import tool_input
from runtime.api.messages.tool_input import INVALID, InputStream, arguments_of, input_json

STRINGS = ["", "a b", 'say "hi"', "back\\slash\n", "🦩 静", '"}', "}{", "\x00"]
DEBRIS = ['"', "\\", "}", "{", "]", ",", ":", "\n", "\\ud83d", "\\u12", "NaN", "x", '"}', "'"]


def any_value(rng, depth):
    kind = rng.randrange(5 if depth else 3)
    if kind < 2:
        return rng.choice(STRINGS) * rng.choice([1, 1, 40])
    if kind == 2:
        return rng.choice([None, True, -1.5e-7, 2**70])
    if kind == 3:
        return [any_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return any_object(rng, depth - 1)


def any_object(rng, depth=2):
    return {rng.choice(STRINGS): any_value(rng, depth) for _ in range(rng.randrange(4))}


def streamed(arguments, piece_length):
    """What a client has in the end. It parses after each delta, as the SDK does."""
    stream, received, at = InputStream(), "", 0
    while at < len(arguments):
        piece = arguments[at : at + piece_length()]
        at += len(piece)
        if passed_on := stream.feed(piece):
            received += passed_on
            jiter.from_json(received.encode(), partial_mode=True)
    return received + stream.finish(arguments)


@pytest.mark.parametrize("seed", range(3))
def test_any_text_in_any_pieces_gives_an_object_from_which_it_can_be_had_again(seed):
    rng = random.Random(seed)
    for _ in range(300):
        written = json.dumps(any_object(rng), ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        assert streamed(written, lambda: rng.randint(1, 12)) == input_json(written) == written

        at = rng.randrange(1, len(written))
        spoiled = written[:at] + rng.choice(DEBRIS) + rng.choice(["", written[at:], written[at + 1 :]])
        whole = json.loads(input_json(spoiled))
        received = jiter.from_json(streamed(spoiled, lambda: rng.randint(1, 12)).encode())
        if INVALID in whole:
            assert arguments_of(whole) == arguments_of(received) == spoiled
            assert all(value is None for key, value in received.items() if key != INVALID)
        else:
            assert received == whole == json.loads(spoiled)


@pytest.mark.parametrize("arguments", ["[1]", '"a"', "null", "q=1", '{"a": "b"} {}', '{"a": ' * 150 + "1" + "}" * 150])
def test_what_is_no_object_that_a_client_could_send_back_is_kept_as_text(arguments):
    assert json.loads(input_json(arguments)) == {INVALID: arguments}
    assert json.loads(streamed(arguments, lambda: 3))[INVALID] == arguments


def test_no_arguments_are_an_empty_object():
    assert input_json("") == streamed(" ", lambda: 1) == "{}"


def test_a_string_is_passed_on_as_it_comes():
    pieces = ['{"', "text", '":', ' "', "one", "\\n", "\\", '"', '"}']
    assert list(map(InputStream().feed, pieces)) == ["", "", "", '{"text": "', "one", "\\n", "", '\\"', ""]


def test_text_that_is_held_is_parsed_only_a_few_times_over(monkeypatch):
    lengths = []
    monkeypatch.setattr(tool_input, "_parsed_object", lambda text: lengths.append(len(text)))
    stream = InputStream()
    for _ in range(20_000):
        stream.feed("[1], ")
    assert sum(lengths) < 6 * 100_000
