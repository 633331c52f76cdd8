"""Two replicas on one store, while a tenant's keys come and go."""

import contextlib
import hashlib
import signal

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support import servers, wire
from tests.support.harmony import call, final, think
from tests.support.responses import CONVERSATIONS, FIND, create
from tests.support.websocket import Socket

pytestmark = pytest.mark.slow
OTHER = "ads: {keys: [ads]}\n"


def with_key(server, key):
    server.http.headers["Authorization"] = f"Bearer {key}"
    return server.http


def is_valid(server, key):
    return with_key(server, key).get("/v1/models").status_code == 200


class Session:
    """One of each thing that a tenant owns."""

    def __init__(self, engine, http, word):
        self._word, self._play = word, engine.stage(think(f"Think of {word}.") + call("find", "{}"), final("Yes."))
        self._response = create(http, self._play.marker, tools=FIND)
        self._sealed = create(http, self._play.marker, tools=FIND, store=False)["output"]
        self._conversation = wire.post(http, CONVERSATIONS, items=[{"role": "user", "content": word}]).json()

    def _requests(self):
        def result_of(output):
            return {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": "Found."}

        question, stored = {"role": "user", "content": self._play.marker}, self._response["output"]
        references = [{"type": "item_reference", "id": item["id"]} for item in stored]
        yield {"input": [result_of(stored)], "previous_response_id": self._response["id"]}
        yield {"input": [question, *references, result_of(stored)], "store": False}
        yield {"input": [question, *self._sealed, result_of(self._sealed)], "store": False}
        yield {"input": [question], "conversation": self._conversation["id"]}

    def goes_on(self, http):
        for body in self._requests():
            wire.post(http, wire.RESPONSES, tools=FIND, **body)
            assert self._word in self._play.prompts[-1]

    def is_hidden(self, http):
        assert [http.post(wire.RESPONSES, json=body).status_code for body in self._requests()] == [404, 404, 400, 404]


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
def test_no_session_is_lost_through_a_rotation_and_a_revocation(engine, store_url, tmp_path):
    shared = "--store", store_url, "--call-record-mb", 0, "--encryption-key", "0" * 32
    with servers.attached(engine, *shared, "--api-key", "old", "hashed") as before:
        sessions = [Session(engine, with_key(before, key), f"the {key} key") for key in ("old", "hashed")]
    file = tmp_path / "tenants.yaml"
    file.write_text(OTHER + f"search: {{keys: [old, 'sha256:{hashlib.sha256(b'hashed').hexdigest()}']}}")
    with contextlib.ExitStack() as running:
        one, two = (running.enter_context(servers.attached(engine, *shared, "--tenants", file)) for _ in range(2))
        sessions[1].goes_on(with_key(one, "hashed"))
        sessions.append(Session(engine, with_key(two, "old"), "the tenant"))
        revoked = running.enter_context(Socket(one, additional_headers={"Authorization": "Bearer old"}))
        kept = running.enter_context(Socket(one, additional_headers={"Authorization": "Bearer ads"}))

        file.write_text(OTHER + "search: {keys: [old, new]}")
        servers.eventually(lambda: is_valid(one, "new") and is_valid(two, "new"))
        assert revoked.create("Hi.")["status"] == "completed"

        file.write_text(OTHER + "search: {keys: [new")
        servers.eventually(lambda: "The tenants stay as they were" in one.log())
        assert is_valid(one, "old")

        file.write_text(OTHER + "search: {keys: [new]}")
        two.process.send_signal(signal.SIGHUP)
        servers.eventually(lambda: not is_valid(one, "old") and not is_valid(two, "old"))
        assert revoked.receive()["error"]["code"] == "invalid_api_key"
        with pytest.raises(ConnectionClosed):
            revoked.receive()
        assert kept.create("Hi.")["status"] == "completed"

        later = running.enter_context(servers.attached(engine, *shared, "--tenants", file))
        for session in sessions:
            for replica in one, two, later:
                session.goes_on(with_key(replica, "new"))
            session.is_hidden(with_key(two, "ads"))
    with servers.started(*servers.attach_flags(engine), *shared, "--api-key", "old") as reused:
        assert reused.process.wait(60) == 1 and "API key 1 has been a tenant's" in reused.log()


@pytest.mark.parametrize("gateway", ["", ", tenant_header: x-tenant"])
def test_listing_a_key_lets_its_sockets_finish_and_asks_them_to_reconnect(engine, tmp_path, gateway):
    file = tmp_path / "tenants.yaml"
    file.write_text(OTHER)
    play = engine.stage(final("Yes."), hold_after=0)
    with (
        servers.attached(engine, "--tenants", file, "--api-key", "own") as server,
        Socket(server, additional_headers={"Authorization": "Bearer own"}) as socket,
    ):
        socket.begun(play.marker)
        file.write_text(OTHER + f"search: {{keys: [own]{gateway}}}")
        servers.eventually(lambda: "Read 2 tenants" in server.log())
        play.release()
        assert socket.until()[-1]["type"] == "response.completed"
        assert socket.receive()["error"]["code"] == "websocket_connection_limit_reached"


def test_without_a_file_sighup_drains(engine):
    command = "env", "--default-signal=HUP", *servers.DESCANT  # These tests may themselves run under `nohup`.
    with servers.started(*servers.attach_flags(engine), command=command) as server:
        server.wait_until_up()
        server.process.send_signal(signal.SIGHUP)
        assert server.process.wait(30) == 0
