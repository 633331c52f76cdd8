"""A compaction that a released version sealed or stored opens in every later one. `compaction_1` never changes."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from parsers.errors import InvalidRequestError
from runtime.generation.sealing import COMPACTION, Sealer
from runtime.responses.compacted import expanded, summary_text, without_replaced
from runtime.responses.compaction import divide
from runtime.store.entries import Entry

FILES = Path(__file__).with_name("compaction_1")
SEALED = (FILES / "sealed.txt").read_text().strip()
SEALER = Sealer(["a newer key", "a-test-key-that-protects-nothing"], find_secret=None)
ALICE = "b47c6891ce2816586eef5181f8f36fe7"


def message(role, text):
    return Entry({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})


def words(entries):
    return [(entry.item["role"], entry.item["content"][0]["text"]) for entry in entries]


def unsealed():
    return Entry({"type": "compaction"}, json.loads(SEALER.open(ALICE, SEALED, "field", COMPACTION)))


def stored():
    return Entry.loads((FILES / "stored_entry.json").read_bytes())


@pytest.mark.parametrize("read", [unsealed, stored])
def test_version_1_opens_whole_and_knows_what_it_replaces(read):
    rules, question = ("developer", "Answer in German."), ("user", "Weather in Münster?")
    replaced = [message(*rules), message("user", "Here is a long text."), message(*question)]
    for before in [], replaced:
        assert words(expanded([*before, read()])) == [
            rules,
            ("user", summary_text("The user lives in Münster 🦆.")),
            question,
        ]


def test_it_does_not_open_under_another_api_key():
    with pytest.raises(InvalidRequestError, match="another API key"):
        SEALER.open("someone else", SEALED, "field", COMPACTION)


def test_a_later_version_is_a_clear_error():
    with pytest.raises(InvalidRequestError, match="a later Descant"):
        SEALER.open(ALICE, SEALED.replace("dcp1", "dcp2"), "field", COMPACTION)
    with pytest.raises(InvalidRequestError, match=r"a later Descant.*version 2"):
        expanded([Entry({"type": "compaction"}, {"version": 2})])


def test_a_history_reads_the_same_whoever_cuts_it():
    vocabulary, chance = SimpleNamespace(encode=str.split), random.Random(1)
    for _ in range(200):
        history = []
        for number in range(chance.randrange(2, 12)):
            if not history or chance.random() < 0.7:
                history.append(message(chance.choice(["developer", "user", "user", "assistant"]), f"text {number}"))
                continue
            division = divide(history, vocabulary, chance.choice([0, 100]), is_answered_now=chance.random() < 0.5)
            item = Entry({"type": "compaction"}, division.with_summary(f"summary {number}").to_record())
            history.append(item)
            assert words(expanded(history)) == words(expanded([item])) == words(expanded(without_replaced(history)))
