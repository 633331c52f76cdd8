"""The longest that one legal request, made as heavy as the limits allow, keeps the event loop from other streams."""

import contextlib
import http.client
import random
import string
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import orjson

from runtime import limits
from scripts.benchmark.measures import Figures, prose
from scripts.benchmark.usage import process_seconds
from scripts.streams import PATHS, Json
from tests.support import real_engine
from tests.support.harmful_grammars import HARMFUL
from tests.support.harmony import final
from tests.support.replay import Replay
from tests.support.servers import Server
from tests.support.websocket import Socket

_CHAT, _RESPONSES = PATHS["chat"], PATHS["responses"]
_TOP_LOGPROBS = {"top_logprobs": limits.MAX_TOP_LOGPROBS}


def measure_stalls() -> dict[str, Figures]:
    flags = "--max-total-tokens", 600_000
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(folder)
        with real_engine.descant(*flags, env=replay.environment) as server:
            load = _Load(server, replay)
            for run in (
                load.large_bodies,
                load.harmful_grammars,
                load.many_choices,
                load.long_logprobs,
                load.stored_items,
            ):
                run()
            return load.figures


def _response_id(stream: bytes) -> str:
    first_event = stream[: stream.index(b"\n\n")]
    return str(orjson.loads(first_event.partition(b"data: ")[2])["response"]["id"])


class _Load:
    def __init__(self, server: Server, replay: Replay) -> None:
        self._server, self._replay = server, replay
        self._short = {"role": "user", "content": replay.stage(final("Noted."))}
        self.figures: dict[str, Figures] = {}

    def large_bodies(self) -> None:
        parts = [{"type": "text", "text": ""}] * (limits.MAX_JSON_VALUES // 3 - 100)
        turns = [{"role": "user", "content": parts}, self._short]
        self._send("Two million values, Chat", _CHAT, {"messages": turns})
        self._send("Two million values, Responses", _RESPONSES, {"input": turns})
        padded = {"messages": [self._short], "metadata": {"padding": "a" * (63 << 20)}}
        self._send("A body of 63 MiB", _CHAT, padded)
        letters = "".join(random.Random(0).choices(string.ascii_lowercase, k=4_000_000))
        self._send("Four million letters to count", f"{_RESPONSES}/input_tokens", {"input": letters})
        schema = {"type": "object", "properties": {"a": {"type": "string", "maxLength": 9}}, "x": [[]] * 900}
        tools = [{"type": "function", "name": f"t{n}", "parameters": schema} for n in range(limits.MAX_TOOLS)]
        self._send("1,024 tools", _RESPONSES, {"input": [self._short], "tools": tools, "stream": True})

    def harmful_grammars(self) -> None:
        """Most are refused. What counts is that other streams don't wait meanwhile."""
        for title, fields in HARMFUL.items():
            self._send(
                title, _RESPONSES, {"input": [self._short], "max_output_tokens": 9} | fields, may_be_refused=True
            )

    def many_choices(self) -> None:
        most = {"n": limits.MAX_CHOICES}
        turns = [{"role": "user", "content": self._replay.stage(final(prose(500)))}]
        asked = {"messages": turns, "max_tokens": 600, "logprobs": True} | most | _TOP_LOGPROBS
        self._send("128 choices with 20 logprobs, whole", _CHAT, asked)
        self._send("128 choices with 20 logprobs, streamed", _CHAT, asked | {"stream": True})
        echoed = {"prompt": prose(120_000) + self._replay.stage(" Noted."), "max_tokens": 2, "echo": True} | most
        self._send("128 echoes of 120k tokens, whole", "/v1/completions", echoed)
        self._send("128 echoes of 120k tokens, streamed", "/v1/completions", echoed | {"stream": True})

    def long_logprobs(self) -> None:
        asked = {"input": self._replay.stage(final(prose(120_000))), "stream": True} | _TOP_LOGPROBS
        created = _response_id(self._send("A response of 120k tokens with 20 logprobs", _RESPONSES, asked))
        self._send("Reading that response", f"{_RESPONSES}/{created}")
        self._send("The turn after it", _RESPONSES, {"input": [self._short], "previous_response_id": created})
        self._send_on_socket("Such a response over WebSocket", {"input": asked["input"]} | _TOP_LOGPROBS)
        in_background = asked | {"background": True}
        created = _response_id(self._send("Such a response in the background", _RESPONSES, in_background))
        self._send("Streaming that again from the store", f"{_RESPONSES}/{created}?stream=true")

    def stored_items(self) -> None:
        roles = ["user", "assistant"] * (limits.MAX_MESSAGES // 2)
        items = [{"role": role, "content": f"{number} {prose(500)}"} for number, role in enumerate(roles)]
        conversation = orjson.loads(self._send("Storing 20,000 items", "/v1/conversations", {"items": items}))["id"]
        turn = {"input": [self._short], "truncation": "auto"}
        self._send("A turn after those", _RESPONSES, turn | {"conversation": conversation})
        page = orjson.loads(self._send("A page of them", f"/v1/conversations/{conversation}/items"))
        references = [{"id": item["id"]} for item in page["data"]] * 999
        self._send("20,000 references", _RESPONSES, turn | {"input": [*references, self._short]})

    def _send(self, title: str, path: str, body: Json | None = None, may_be_refused: bool = False) -> bytes:
        content = orjson.dumps(body) if body else None
        with self._connection() as connection, self._watching() as stalls:
            connection.request("POST" if body else "GET", path, content)
            reply = connection.getresponse()
            received = reply.read()
        assert reply.status == 200 or (may_be_refused and reply.status == 400), f"{title}: {received[:400]!r}"
        self._note(title, stalls, len(received))
        return received

    def _send_on_socket(self, title: str, body: Json) -> None:
        event, size = b"", 0
        with Socket(self._server) as socket, self._watching() as stalls:
            socket.start(body.pop("input"), **body)
            while not event.startswith(b'{"type":"response.completed"'):
                event = socket.connection.recv(timeout=120, decode=False)
                size += len(event)
        self._note(title, stalls, size)

    def _note(self, title: str, stalls: list[float], reply_size: int) -> None:
        self.figures[title] = {"longest_stall_ms": max(stalls) * 1e3, "reply_mib": reply_size / (1 << 20)}
        print(f"{title}: {self.figures[title]}", file=sys.stderr)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[list[float]]:
        """Asks for `/health` over and over, and notes the CPU time that the server spent before each answer."""
        stalls: list[float] = []
        done = threading.Event()

        def watch() -> None:
            with self._connection() as connection:
                while not done.wait(0.002):
                    asked_at, cpu_before = time.monotonic(), process_seconds(self._server.process)
                    connection.request("GET", "/health")
                    connection.getresponse().read()
                    cpu_spent = process_seconds(self._server.process) - cpu_before
                    stalls.append(min(cpu_spent, time.monotonic() - asked_at))  # Two threads may run at once.

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield stalls
            time.sleep(0.5)  # Freeing the request takes time too.
        finally:
            done.set()
            watcher.join()

    def _connection(self) -> contextlib.closing[http.client.HTTPConnection]:
        return contextlib.closing(http.client.HTTPConnection(urlsplit(self._server.url).netloc, timeout=1800))
