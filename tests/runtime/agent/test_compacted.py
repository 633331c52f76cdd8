"""A compaction that a released version sealed or stored opens in every later one. Their folders never change."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from parsers.browsing import Page
from parsers.conversation import Image, Instruction, Tool, ToolGrammar, User
from parsers.errors import InvalidRequestError
from runtime.agent.compacted import Compacted, summary_message
from runtime.agent.compaction import divide
from runtime.agent.history import ToolMemory
from runtime.api.responses.history import read_history
from runtime.api.responses.replaced import digest_of_messages, without_replaced
from runtime.prompting.sealing import COMPACTION, Sealer
from runtime.store.entries import Entry

FILES = Path(__file__).with_name("compaction_1")
SEALED = (FILES / "sealed.txt").read_text().strip()
SEALER = Sealer(["a newer key", "a-test-key-that-protects-nothing"], find_secret=None)
ALICE = "b47c6891ce2816586eef5181f8f36fe7"


def message(role, text):
    kind = "output_text" if role == "assistant" else "input_text"
    return Entry({"type": "message", "role": role, "content": [{"type": kind, "text": text}]})


def read(entries):
    return read_history(entries, model_format=None, has_tool_search=False)


def unsealed():
    return Entry({"type": "compaction"}, json.loads(SEALER.open(ALICE, SEALED, "field", COMPACTION)))


def stored():
    return Entry.loads((FILES / "stored_entry.json").read_bytes())


@pytest.mark.parametrize("item", [unsealed, stored])
def test_version_1_opens_whole_and_knows_what_it_replaces(item):
    rules, question = "Answer in German.", "Weather in Münster?"
    replaced = [message("developer", rules), message("user", "Here is a long text."), message("user", question)]
    summary = summary_message("The user lives in Münster 🦆.")
    for before in [], replaced:
        assert read([*before, item()]).messages == [Instruction("developer", rules), summary, User([question])]


def version_2():
    grammar = ToolGrammar("regex", "[a-z]+")
    patch = Tool("patch", "Patches.", namespace="files", namespace_description="Files.", raw=True, grammar=grammar)
    find = Tool("find", parameters={"type": "object"}, strict=True, is_deferred=True)
    pages = [Page(3, "Münster", "https://wiki.example/M")]
    memory = ToolMemory({"files.patch": patch, "find": find}, {}, "cntr_1", "call_1", pages)
    request = [User(["What is this?", Image("data:image/png;base64,AAAA")])]
    return Compacted("It is a duck 🦆.", [Instruction("developer", "Answer in German.")], request, False, memory)


def test_version_2_opens_whole():
    sealed = FILES.with_name("compaction_2").joinpath("sealed.txt").read_text().strip()
    record = json.loads(SEALER.open(ALICE, sealed, "field", COMPACTION))
    assert Compacted.from_record(record, "input") == version_2()


def test_it_does_not_open_under_another_api_key():
    with pytest.raises(InvalidRequestError, match="another API key"):
        SEALER.open("someone else", SEALED, "field", COMPACTION)


def test_a_later_version_is_a_clear_error():
    with pytest.raises(InvalidRequestError, match="a later Descant"):
        SEALER.open(ALICE, SEALED.replace("dcp1", "dcp2"), "field", COMPACTION)
    with pytest.raises(InvalidRequestError, match=r"a later Descant.*version 3"):
        read([Entry({"type": "compaction"}, {"version": 3})])


def test_a_history_reads_the_same_whoever_cuts_it():
    vocabulary, chance = SimpleNamespace(encode=str.split), random.Random(1)
    for _ in range(200):
        history = []
        for number in range(chance.randrange(2, 12)):
            if not history or chance.random() < 0.7:
                history.append(message(chance.choice(["developer", "user", "user", "assistant"]), f"text {number}"))
                continue
            division = divide(read(history).messages, vocabulary, chance.choice([0, 100]), chance.random() < 0.5)
            compacted = division.with_summary(f"summary {number}", ToolMemory())
            item = Entry(
                {"type": "compaction"}, compacted.to_record() | {"replaced_digest": digest_of_messages(history)}
            )
            history.append(item)
            for cut in history, [item], without_replaced(history):
                assert read(cut).messages == compacted.messages()
