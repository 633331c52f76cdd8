"""Which requests a server takes for those of a stranger's page."""

import pytest

from runtime.errors import ApiError
from runtime.settings import Settings
from runtime.transport.origins import Origins

OPEN = {"host": "0.0.0.0"}
KEYED = {"api_keys": ["key"]}
LISTED = {"cors_origins": ["https://app.example"]}
SOCKET = {"sec-websocket-key": "a"}


def page_of(host):
    return {"host": host, "origin": f"http://{host}"}


def passes(settings, headers):
    origins = Origins(Settings(**settings), has_keys="api_keys" in settings)
    try:
        origins.check({name.encode(): value.encode() for name, value in ({"host": "127.0.0.1:1"} | headers).items()})
    except ApiError:
        return False
    return True


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({}, {}),
        *(({}, page_of(host)) for host in ("LOCALHOST:1", "[::1]:1", "10.0.0.7", "gpubox:1", "host.docker.internal")),
        ({}, {"origin": "https://proxy.example", "sec-fetch-site": "same-origin"}),
        ({}, {"sec-fetch-site": "none"}),
        (OPEN, {"host": "gpu.example:30000"}),
        (LISTED, {"origin": "https://app.example"}),
        (LISTED, {"host": "app.example"}),
        ({"cors_origins": ["*"]}, page_of("any.example") | {"origin": "null"}),
        (KEYED, {"host": "proxy.example", "origin": "chrome-extension://abc"}),
        (KEYED, page_of("proxy.example") | SOCKET),
    ],
)
def test_these_pass(settings, headers):
    assert passes(settings, headers)


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        *(({}, {"origin": origin}) for origin in ("http://evil.example", "null", "http://127.0.0.1:2")),
        ({}, {"sec-fetch-site": "same-site"}),
        *(({}, {"host": host}) for host in ("evil.example", "127.0.0.1.evil.example", "localhost.example", "[a.b")),
        ({}, page_of("evil.example") | SOCKET),
        (OPEN, page_of("evil.example")),
        (LISTED, {"origin": "https://app.example.evil.example"}),
        (KEYED, {"origin": "http://evil.example"} | SOCKET),
    ],
)
def test_these_are_refused(settings, headers):
    assert not passes(settings, headers)
