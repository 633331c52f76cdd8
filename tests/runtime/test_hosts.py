import pytest
from yarl import URL

from runtime.hosts import host_entry, is_allowed, is_loopback


def test_a_host_is_allowed_on_all_its_ports_or_on_one():
    hosts = ["any.example", "one.example:443", "[::1]:81"]
    urls = {
        "http://ANY.example:9/mcp": True,
        "https://one.example/": True,
        "http://[::1]:81/": True,
        "http://one.example/": False,
        "http://any.example.other.example/": False,
        "http://any.example@other.example/": False,
        "ftp://any.example/": False,
        "any.example": False,
    }
    assert {url: is_allowed(URL(url), hosts) for url in urls} == urls


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("[::1]:8080", "http://[0:0::1]:8080/"),
        ("[0::1]", "http://[::1]:9/"),
        ("::1", "http://[::1]/"),
        ("Bücher.example", "http://xn--bcher-kva.example/"),
        ("images.example:80", "http://images.example/"),
    ],
)
def test_a_host_matches_however_it_is_spelled(written, url):
    assert is_allowed(URL(url), [host_entry(written)])


@pytest.mark.parametrize("written", ["", "*.example", "a.example,b.example", "a:port", "me@a", "a/b", ":80", "[::1"])
def test_what_could_never_match_is_no_entry(written):
    with pytest.raises(ValueError):  # noqa: PT011
        host_entry(written)


def test_only_loopback_addresses_are_out_of_other_machines_reach():
    assert all(map(is_loopback, ["127.0.0.1", "127.0.0.2", "::1", "localhost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "192.0.2.1", ""]))
