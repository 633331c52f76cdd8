import pytest


def pytest_addoption(parser):
    parser.addoption("--grammar-requests", type=int, default=30, help="seeded requests to the random-weights model")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("sglang") or item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.slow)
