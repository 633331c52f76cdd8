"""What is done about speculation outside the scheduler's sampler. tests/sglang runs the algorithms themselves."""

import random

import numpy as np
import pytest

from runtime.engine.internals.ngram import SaltedCorpus, as_chains
from runtime.engine.salts import check_salts_hold
from runtime.engine.speculation import check_drafts_are_verified, unsupported_fields
from runtime.errors import StartupError
from tests.support import servers, wire
from tests.support.harmony import final
from tests.support.scripted_engine import ScriptedEngine

ASKED = {"min_p": 0.1, "frequency_penalty": 1, "presence_penalty": 1, "repetition_penalty": 1.1, "min_tokens": 2}
NEUTRAL = dict.fromkeys(ASKED, 0) | {"repetition_penalty": 1}


@pytest.mark.slow
def test_an_attached_engine_that_speculates_is_never_sent_what_it_would_get_wrong():
    defaults = "--preferred-sampling-params", '{"min_p": 0.1, "repetition_penalty": 1.05}'
    with ScriptedEngine(speculative_algorithm="EAGLE3") as engine, servers.attached(engine, *defaults) as server:
        play = engine.stage(final("Hi."))
        for name, value in ASKED.items():
            error = wire.error_of(wire.send(server.http, "chat-stream", play.marker, **{name: value}))
            assert error["param"] == name and "EAGLE3" in error["message"]
        for harmless in {}, NEUTRAL, {"min_p": 0.1, "temperature": 0}:
            assert wire.ask(server.http, "chat", play.marker, **harmless).text == "Hi."
        assert not any(request["sampling_params"].keys() & ASKED for request in play.requests)
        assert server.log().count("The default repetition_penalty is left out") == 1


@pytest.mark.parametrize(("algorithm", "count"), [(None, 0), ("EAGLE3", 0), ("DFLASH", 5), ("UNO", 5)])
def test_the_embedded_engine_refuses_fields_only_under_algorithms_that_it_has_not_mended(algorithm, count):
    assert len(unsupported_fields({"speculative_algorithm": algorithm}, is_embedded=True)) == count


def test_an_attached_ngram_with_several_keys_asks_for_share_cache():
    with pytest.raises(StartupError, match=r"NGRAM.*--share-cache"):
        check_salts_hold({"speculative_algorithm": "NGRAM"})


def test_an_attached_ngram_whose_trees_would_be_read_as_chains_is_refused():
    info = {"speculative_algorithm": "NGRAM", "speculative_ngram_max_bfs_breadth": 1, "attention_backend": "fa3"}
    with pytest.raises(StartupError, match="wrong output"):
        check_drafts_are_verified(info)
    check_drafts_are_verified(info | {"attention_backend": "flashinfer"})
    check_drafts_are_verified(info | {"speculative_ngram_max_bfs_breadth": 2})


def test_a_tree_becomes_a_chain_that_starts_with_its_longest_path():
    chance, width = random.Random(0), 6
    trees, paths = np.zeros((50, width, width), dtype=np.uint8), []
    for tree in trees:
        to_node = [[0]]
        for node in range(1, width):
            to_node.append([*chance.choice(to_node), node])
        for row, path in zip(tree, to_node, strict=True):
            row[path] = 1
        paths.append(max(to_node, key=len))
    tokens, masks = as_chains(np.tile(np.arange(width), len(trees)), trees.flatten(), width)
    assert [chain[: len(path)].tolist() for chain, path in zip(tokens.reshape(-1, width), paths, strict=True)] == paths
    assert (masks.reshape(trees.shape) == np.tri(width)).all()


def test_the_corpus_starts_again_when_salts_have_taken_all_its_numbers():
    class Corpus(list):
        batch_put, reset = list.extend, list.clear

        def synchronize(self):
            pass

    written = Corpus()
    corpus = SaltedCorpus(written, vocabulary_size=2**29)
    for salt in None, "a", "b", "a", "c":
        corpus.begin_pass([salt])
        corpus.batch_put([[7]])
    assert written == [[7 + number * 2**29] for number in (0, 1, 2, 1, 3)]
    corpus.begin_pass(["d", "a"])
    corpus.batch_put([[7], [7]])
    assert written == [[7 + 2**29], [7 + 2**30]]
