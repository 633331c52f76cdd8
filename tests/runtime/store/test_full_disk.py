"""SQLite on a small disk of its own, which bubblewrap mounts for the server."""

import contextlib
import secrets
from pathlib import Path

import pytest

from tests.support import servers
from tests.support.programs import program
from tests.support.responses import CONVERSATIONS, user
from tests.support.wire import RESPONSES

pytestmark = pytest.mark.slow


@pytest.fixture
def cramped(engine, tmp_path):
    """A client, and the server's disk as this process can reach it."""
    mount = program("bwrap", "bubblewrap"), "--dev-bind", "/", "/", "--size", 24 << 20, "--tmpfs", tmp_path
    flags = *servers.attach_flags(engine), "--store", f"sqlite:///{tmp_path}/store.db"
    with servers.started(*flags, command=(*mount, *servers.DESCANT)) as server:
        server.wait_until_up()
        yield server.http, Path(f"/proc/{server.process.children()[0].pid}/root{tmp_path}")


def store_one(http, number):
    """The path of a new response or conversation of about 400 KB, or None if the store refuses it."""
    if number % 2:
        path, body = CONVERSATIONS, {"items": [user(secrets.token_hex(200_000))]}
    else:
        path, body = RESPONSES, {"input": "Hi.", "user": secrets.token_hex(200_000)}
    reply = http.post(path, json=body)
    assert reply.status_code in (200, 503)
    return f"{path}/{reply.json()['id']}" if reply.status_code == 200 else None


def test_a_store_that_has_filled_its_disk_deletes_and_then_stores_again(cramped):
    http, _ = cramped
    paths = [store_one(http, number) for number in range(70)]
    assert paths[0] and not paths[-1]
    assert {http.delete(path).status_code for path in paths if path} == {200}
    assert all(store_one(http, number) for number in range(10))


def test_it_deletes_on_a_disk_that_another_program_has_filled(cramped):
    http, disk = cramped
    paths = [store_one(http, number) for number in range(4)]
    for path in paths:
        with contextlib.suppress(OSError), open(disk / "other", "ab", buffering=0) as other:
            while True:
                other.write(bytes(1 << 16))
        assert http.delete(path).status_code == 200
        assert http.get(path).status_code == 404
