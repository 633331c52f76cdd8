import pytest


def pytest_addoption(parser):
    parser.addoption("--grammar-requests", type=int, default=30, help="seeded requests to the random-weights model")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("sglang") or item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.slow)
        # Tests that share a server stay in one worker.
        item.add_marker(
            pytest.mark.xdist_group("embedded" if "embedded" in item.fixturenames else item.nodeid.split("::")[0])
        )
    items.sort(key=lambda item: "embedded" not in item.fixturenames)  # The longest group starts first.
