import ctypes

import pytest


def pytest_addoption(parser):
    parser.addoption("--grammar-requests", type=int, default=30, help="seeded requests to the random-weights model")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Orders the tests so that two workers never need more memory than two engines of one rank take.

    One worker runs the engines of several ranks and then the shared `embedded` one, while the other runs tests that
    need no engine. Those last far longer, and only after them come the modules that have an engine of their own. The
    quick modules are last, so that the workers end together.
    """
    for item in items:
        if item.get_closest_marker("sglang") or item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.slow)
    slow_modules = {item.path for item in items if item.get_closest_marker("slow")}

    def stage(item):
        if item.path.name == "test_ranks.py":
            return 0
        if "embedded" in item.fixturenames:
            return 1
        if item.get_closest_marker("sglang"):
            return 3
        return 2 if item.path in slow_modules else 4

    items.sort(key=stage)
    for item in items:  # Tests that share a server stay in one worker.
        item.add_marker(pytest.mark.xdist_group("first" if stage(item) < 2 else item.nodeid.split("::")[0]))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    if nextitem and nextitem.path != item.path:
        ctypes.CDLL(None).malloc_trim(0)  # Or a worker would keep all that its largest module has freed.
