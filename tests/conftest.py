import ctypes
import gc

import pytest

_ONE_AT_A_TIME = "test_ranks.py", "test_qwen35.py", "test_gemma4.py", "test_mistral.py", "test_granite.py"
_ONE_AT_A_TIME += "test_attached_llguidance.py", "test_grammars.py"
"""The modules whose engines take most memory, in the order in which they run."""


def pytest_configure():
    gc.set_threshold(20_000, 20, 20)  # As in the server. With Python's own, each vocabulary would be walked many times.


def pytest_addoption(parser):
    parser.addoption("--grammar-requests", type=int, default=30, help="seeded requests to the random-weights model")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Orders the tests so that at most two engines are alive, and then only small ones.

    One worker runs the large engines and then the shared `embedded` one, while the other runs tests that need no
    engine. Those last as long, and only after them come the other modules that have an engine of their own. The quick
    modules are last, so that the workers end together.
    """
    for item in items:
        if item.get_closest_marker("sglang") or item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.slow)
    slow_modules = {item.path for item in items if item.get_closest_marker("slow")}

    def stage(item):
        if item.get_closest_marker("sglang"):
            if "embedded" in item.fixturenames:
                return 1, 0
            return (0, _ONE_AT_A_TIME.index(item.path.name)) if item.path.name in _ONE_AT_A_TIME else (3, 0)
        return (2, 0) if item.path in slow_modules else (4, 0)

    items.sort(key=stage)
    for item in items:  # Tests that share a server stay in one worker.
        item.add_marker(pytest.mark.xdist_group("first" if stage(item)[0] < 2 else item.nodeid.split("::")[0]))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """Gives back what a module has freed. Servers also get the room of the vocabularies that tests share."""
    if nextitem is None or nextitem.path == item.path:
        return
    if nextitem.get_closest_marker("sglang") or ("parsers" in item.path.parts and "parsers" not in nextitem.path.parts):
        _forget_vocabularies()
    ctypes.CDLL(None).malloc_trim(0)


def _forget_vocabularies():
    from tests.support import every_format, grammar_walk, parsing

    for cached in parsing.model_files, every_format.detected, grammar_walk.walker, grammar_walk.xgrammar_walker:
        cached.cache_clear()
    gc.collect()
