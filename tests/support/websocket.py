"""A client for Responses over WebSocket."""

import json

from websockets.sync.client import connect

from tests.support.wire import RESPONSES

_LAST_EVENTS = "response.completed", "response.incomplete", "response.failed", "error"


class Socket:
    """A context manager. Its creates have `store: false` unless they say otherwise."""

    def __init__(self, server, **options):
        self._url = server.url.replace("http", "ws") + RESPONSES
        self._options = {"proxy": None, "max_size": None, "open_timeout": 60} | options

    def __enter__(self):
        self.connection = connect(self._url, **self._options).__enter__()
        return self

    def __exit__(self, *_):
        self.connection.close()

    def send(self, kind, **fields):
        self.connection.send(json.dumps({"type": f"response.{kind}"} | fields))

    def receive(self):
        message = self.connection.recv(timeout=60)
        assert isinstance(message, str), "clients take a binary frame for an error"
        return json.loads(message)

    def until(self, *kinds):
        """The events up to and including one of these types, or the end of a response."""
        events = [self.receive()]
        while events[-1]["type"] not in (*kinds, *_LAST_EVENTS):
            events.append(self.receive())
        return events

    def start(self, items, **body):
        self.send("create", input=items, **({"store": False} | body))

    def begun(self, items, **body):
        """Starts a response, and returns its id."""
        self.start(items, **body)
        return self.until("response.in_progress")[-1]["response"]["id"]

    def stream(self, items, **body):
        self.start(items, **body)
        return self.until()

    def create(self, items, **body):
        last = self.stream(items, **body)[-1]
        assert "response" in last, last
        return last["response"]

    def refusal(self, items, **body):
        (event,) = self.stream(items, **body)
        return error_of(event)


def error_of(event):
    assert event["type"] == "error" and event["error"].keys() == {"type", "code", "message", "param"}, event
    return event["status"], event["error"]["code"]
