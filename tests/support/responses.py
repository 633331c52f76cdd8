"""Shorthand for talking to the Responses API."""

import contextlib
import json

from tests.support import wire
from tests.support.servers import client, eventually
from tests.support.wire import RESPONSES

CONVERSATIONS = "/v1/conversations"
FIND = wire.tools("responses", "find")
SEALED = {"store": False, "include": ["reasoning.encrypted_content"]}


def create(http, items, **body):
    return wire.post(http, RESPONSES, input=items, **body).json()


def stream(http, items, **body):
    return wire.events(wire.post(http, RESPONSES, input=items, stream=True, **body))


def resume(http, response_id, **query):
    return wire.events(http.get(f"{RESPONSES}/{response_id}", params={"stream": "true", **query}))


def retrieve(http, response_id):
    reply = http.get(f"{RESPONSES}/{response_id}")
    assert reply.status_code == 200, reply.text
    return reply.json()


def ended(http, response_id):
    """Polls as a client would."""
    eventually(lambda: retrieve(http, response_id)["status"] != "in_progress", 30)
    return retrieve(http, response_id)


@contextlib.contextmanager
def live(http, path=RESPONSES, **body):
    """Yields a stream's events as they come. Without a body, the request is a GET."""
    with http.stream("POST" if body else "GET", path, json=body | {"stream": True} if body else None) as reply:
        assert reply.status_code == 200, reply.read()
        yield (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {"))


def until(events, kind):
    """Those up to and including the first of this type."""
    seen = []
    for event in events:
        seen.append(event)
        if event["type"] == kind:
            return seen
    raise AssertionError(f"no {kind} in {seen}")


def user(text):
    return {"role": "user", "content": text}


def results(response, output="RESULT"):
    calls = (item for item in response["output"] if "call_id" in item)
    return [{"type": f"{item['type']}_output", "call_id": item["call_id"], "output": output} for item in calls]


def texts(items):
    return [item["content"][0]["text"] for item in items]


def refusal(reply):
    return reply.status_code, reply.json()["error"]["code"], reply.json()["error"]["param"]


def with_key(server, key):
    http = client(server.url)
    http.headers["Authorization"] = f"Bearer {key}"
    return http
