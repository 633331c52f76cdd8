"""Mixed requests at high concurrency on the real engine with replayed tokens, a tenth of them disconnecting.

It fails unless every finished reply is exact, the engine is left empty and neither the server's memory nor the
scheduler's goes on growing. A fifth of the requests bring strict tools that no earlier one had.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator

import aiohttp
import httpx

from tests.support import real_engine, wire
from tests.support.harmony import call, final, think
from tests.support.replay import Replay
from tests.support.servers import Server, eventually

_WORDS = ["plan", "Münster", "方案", "🦆", "𝄞", "risk,", "ひらがな", "42"]
_PHASES = 10
_ALLOWED_GROWTH = 16 << 20
# Small enough to fill early on, after which any growth is a leak.
FLAGS = ("--call-record-mb", 1, "--token-cache-mb", 1, "--max-running-requests", 1024, "--max-total-tokens", 200_000)


class Soak:
    def __init__(self, server: Server, replay: Replay, streams: int, allowed_growth: int = _ALLOWED_GROWTH) -> None:
        self._server = server
        self._replay = replay
        self._streams = streams
        self._allowed_growth = allowed_growth
        self.outcomes = Counter[str]()
        self.resident_bytes: dict[str, list[int]] = {"server": [], "scheduler": []}

    def run(self, requests: int) -> None:
        for phase in range(_PHASES):
            asyncio.run(self._run_phase(iter(range(requests * phase // _PHASES, requests * (phase + 1) // _PHASES))))
            eventually(lambda: not self._server.metric("descant_running_requests"), 60)
            self.resident_bytes["server"].append(self._server.process.memory_info().rss)
            self.resident_bytes["scheduler"].append(real_engine.schedulers(self._server)[0].memory_info().rss)
        eventually(lambda: not real_engine.requests_in_engine(self._server), 60)
        for process, sizes in self.resident_bytes.items():
            growth = sizes[-1] - sizes[_PHASES // 2 - 1]
            assert growth < self._allowed_growth, f"the {process} grew by {growth >> 20} MiB in the second half"
        assert "Traceback" not in self._server.log()

    async def _run_phase(self, numbers: Iterator[int]) -> None:
        async def work() -> None:
            for number in numbers:
                self.outcomes[await self._request(session, number)] += 1

        connector = aiohttp.TCPConnector(limit=0)
        timeout = aiohttp.ClientTimeout(total=300)
        async with aiohttp.ClientSession(self._server.url, connector=connector, timeout=timeout) as session:
            await asyncio.gather(*(work() for _ in range(self._streams)))

    async def _request(self, session: aiohttp.ClientSession, number: int) -> str:
        chance = random.Random(number)
        mode: str = chance.choice(wire.MODES)
        leaves = chance.random() < 0.1
        script, expected = _script(chance, number, endless=leaves)
        turns = [{"role": "user", "content": self._replay.stage(script, pace=0.02)}]
        is_chat = mode.startswith("chat")
        choices = chance.choice([1, 1, 1, 2])
        body = {"messages": turns, "n": choices} if is_chat else {"input": turns, "store": chance.random() < 0.3}
        body |= {"stream": mode.endswith("stream"), "tools": wire.tools(mode, "find")}
        if not leaves and chance.random() < 0.2:
            body["tools"] = [tool for index in range(10) for tool in _strict_tools(mode, number, index)]
        try:
            async with (
                asyncio.timeout(chance.expovariate(1) if leaves else None),
                session.post(wire.CHAT if is_chat else wire.RESPONSES, json=body) as response,
            ):
                whole = httpx.Response(response.status, headers=dict(response.headers), content=await response.read())
        except TimeoutError:
            assert leaves, f"request {number} timed out"
            return "disconnected"
        assert whole.status_code == 200, whole.text
        for reply in _replies(mode, whole, choices):
            assert (reply.reasoning, reply.text, reply.calls) == expected, f"request {number}: {reply}"
        return mode


def _script(chance: random.Random, number: int, endless: bool) -> tuple[str, tuple[str, str, list[tuple[str, str]]]]:
    """What the model writes and what the client should get. Every part has the request's number."""

    def words() -> str:
        return f"{number} {' '.join(chance.choices(_WORDS, k=chance.randrange(1, 20)))} {number}"

    if endless:  # The replay repeats its last token, so this stays in the engine unless it is aborted.
        return f"<|channel|>analysis<|message|>{words()}", ("", "", [])
    reasoning = words()
    answer = words()
    arguments = f'{{"q": "{words()}"}}'
    if chance.random() < 0.5:
        return think(reasoning) + final(answer), (reasoning, answer, [])
    return think(reasoning) + call("find", arguments), (reasoning, "", [("find", arguments)])


def _strict_tools(mode: str, number: int, index: int) -> list[object]:
    properties = {
        "q": {"type": "string", "maxLength": 1000 + number},
        f"link_{index}": {"type": "string", "format": "uri"},
    }
    schema = {"type": "object", "properties": properties, "required": ["q"]}
    return list(wire.tools(mode, f"find_{index}" if index else "find", parameters=schema, strict=True))


def _replies(mode: str, response: httpx.Response, choices: int) -> list[wire.Reply]:
    if mode == "chat":
        return [wire.chat_reply({"choices": [response.json()["choices"][index]]}) for index in range(choices)]
    if mode == "chat-stream":
        return [wire.chat_stream(wire.events(response), index) for index in range(choices)]
    return [
        wire.responses_reply(response.json()) if mode == "responses" else wire.responses_stream(wire.events(response))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--streams", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(folder)
        with real_engine.descant(*FLAGS, env=replay.environment) as server:
            soak = Soak(server, replay, options.streams)
            began = time.monotonic()
            try:
                soak.run(options.requests)
            finally:
                print(f"{soak.outcomes.total()} requests in {time.monotonic() - began:.0f} s: {dict(soak.outcomes)}")
                for process, sizes in soak.resident_bytes.items():
                    print(f"The {process}'s resident MiB after each tenth:", *(size >> 20 for size in sizes))
    print("Every finished reply was exact, and the engine is empty.")


if __name__ == "__main__":
    main()
