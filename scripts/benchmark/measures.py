"""The loads. Each checks what every reply says before it reports a figure."""

import asyncio
import itertools
import secrets
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from scripts.benchmark.usage import cpu_seconds, resident_bytes
from scripts.streams import Api, Json, Socket, Stream, encode_request
from tests.support import o200k
from tests.support.harmony import call, final, think
from tests.support.replay import Replay
from tests.support.servers import Server

Figures = dict[str, float]
SENTENCE = "We weigh the two plans, 权衡两个方案, set cost against delay and list each risk in turn. "
TOOL: Json = {
    "name": "save_note",
    "description": "Saves a note.",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}


def prose(tokens: int) -> str:
    return (SENTENCE * round(tokens / (len(o200k.encode(SENTENCE)) - 1))).strip()


def history(tokens: int, messages: int) -> list[tuple[str, str]]:
    """No cache has seen it."""
    text, roles = prose(tokens // messages - 16), itertools.cycle(["user", "assistant"])
    return [(next(roles), f"{secrets.token_hex(8)}: {text}") for _ in range(messages)]


def _p99_ms(spans: Iterable[tuple[float, float]]) -> float:
    return statistics.quantiles((end - start for start, end in spans), n=100)[-1] * 1e3


@dataclass
class Bench:
    server: Server
    replay: Replay

    async def token_cost(self, api: Api, plain: bool, streams: int, tokens: int, pace: float) -> Figures:
        """Two thirds reasoning and a third a call's arguments or, when plain, all an answer with no tool on offer."""
        parts = [prose(tokens)] if plain else [prose(tokens * 2 // 3), f'{{"text": "{prose(tokens // 3)}"}}']
        script = final(parts[0]) if plain else think(parts[0]) + call("save_note", parts[1])
        request = self._request(api, [("user", self.replay.stage(script, pace=pace))], plain, tokens)
        before = cpu_seconds(self.server.process)
        send = self._send_on_socket if api == "websocket" else self._send
        replies = await asyncio.gather(*(send(request) for _ in range(streams)))
        spent = cpu_seconds(self.server.process).since(before)
        deltas = [reply.deltas() for reply in replies]
        assert all("".join(parts) in "".join(each) for each in deltas), "".join(deltas[0])[-300:]
        total = len(o200k.encode(script)) * streams
        seconds = max(reply.reads[-1][0] for reply in replies) - min(reply.sent_at for reply in replies)
        return {
            "cpu_us": spent.front_end / total * 1e6,
            "scheduler_us": spent.scheduler / total * 1e6,
            "gloo_us": spent.gloo / total * 1e6,
            "tokens_per_event": len(o200k.encode("".join(parts))) * streams / sum(map(len, deltas)),
            "tokens_per_second": total / seconds,
        }

    async def next_turn(self, api: Api, plain: bool, **more: object) -> Figures:
        """A history of 60,000 tokens in 200 messages comes back nine times, one exchange longer each time."""
        turns, marker, costs = history(60_000, 200), self.replay.stage(final("Noted.")), []
        for _ in range(10):
            turns.append(("user", marker))
            request = self._request(api, turns, plain, 0, **more)
            before = cpu_seconds(self.server.process)
            reply = await self._send(request)
            costs.append(cpu_seconds(self.server.process).since(before).front_end * 1e3)
            assert "Noted." in "".join(reply.deltas())
            turns.append(("assistant", "Noted."))
        return {"first_cpu_ms": costs[0], "cpu_ms": statistics.median(costs[1:])}

    async def next_turn_on_socket(self) -> Figures:
        """The same history and turns, but after the first only the new message is sent."""
        question = ("user", self.replay.stage(final("Noted.")))
        turns = [*history(60_000, 200), question]
        previous_id = None
        costs = []
        async with Socket(self.server.url) as socket:
            for _ in range(10):
                request = self._request("websocket", turns, plain=False, previous_response_id=previous_id)
                before = cpu_seconds(self.server.process)
                reply = await socket.ask(request)
                costs.append(cpu_seconds(self.server.process).since(before).front_end * 1e3)
                response = reply.events()[-1]["response"]
                assert "Noted." in "".join(reply.deltas()) and response["usage"]["input_tokens"] > 55_000
                turns, previous_id = [question], response["id"]
        return {"first_cpu_ms": costs[0], "cpu_ms": statistics.median(costs[1:])}

    async def gaps(self, api: Api, plain: bool) -> Figures:
        """Eight streams get a token every 5 ms, while an unseen prompt of 100,000 tokens arrives every 0.3 s."""
        ticks, short = 1000, ("user", self.replay.stage(final("Noted.")))
        markers = [self.replay.stage(final(" tick" * ticks), pace=0.005, timed=True) for _ in range(8)]
        steady = [self._request("chat", [("user", marker)], plain, ticks) for marker in markers]
        arrivals = [self._request(api, [*history(100_000, 20), short], plain) for _ in range(16)]

        async def arrive(position: int, request: bytes) -> Stream:
            await asyncio.sleep(0.3 * position)
            return await self._send(request)

        long_replies = asyncio.gather(*itertools.starmap(arrive, enumerate(arrivals, 1)))
        received = [reply.times_of(b"tick") for reply in await asyncio.gather(*map(self._send, steady))]
        assert all("Noted." in "".join(reply.deltas()) for reply in await long_replies)
        made = [self.replay.step_times(marker)[-ticks - 1 : -1] for marker in markers]
        pairs = zip(itertools.chain(*made), itertools.chain(*received), strict=True)
        return {
            "p99_ms": _p99_ms(pair for times in received for pair in itertools.pairwise(times)),
            "engine_p99_ms": _p99_ms(pair for times in made for pair in itertools.pairwise(times)),
            "delay_p99_ms": _p99_ms(pairs),
        }

    async def first_token(self, plain: bool) -> Figures:
        request = self._request("chat", [("user", self.replay.stage(final("Noted.")))], plain)
        replies = [await self._send(request) for _ in range(40)]
        return {"median_ms": statistics.median(reply.times_of(b"Not")[0] - reply.sent_at for reply in replies) * 1e3}

    async def memory(self, plain: bool) -> Figures:
        """Growth over the idle server, with 100 streams open and then with 1,000. It has to be the first load."""
        request = self._request("chat", [("user", self.replay.stage(final(" tick" * 120), pace=0.25))], plain, 120)
        idle, figures = resident_bytes(self.server.process), {}
        streams: list[Stream] = []
        running = []
        for count in 100, 1000:
            for _ in range(count - len(streams)):
                streams.append(stream := Stream())
                running.append(asyncio.create_task(stream.run(self.server.url, request)))
            while not all(len(stream.times_of(b"tick")) >= 10 for stream in streams):
                assert not any(task.done() for task in running), "a stream ended before all were open"
                await asyncio.sleep(0.5)
            figures[f"kib_at_{count}"] = (resident_bytes(self.server.process) - idle) / count / 1024
        assert all(len(reply.times_of(b"tick")) == 120 for reply in await asyncio.gather(*running))
        return figures

    def _request(self, api: Api, turns: list[tuple[str, str]], plain: bool, tokens: int = 0, **more: object) -> bytes:
        """The scheduler sets cache aside for each request's limit, so a high one would keep streams queueing."""
        limit = {"max_output_tokens" if api == "responses" else "max_tokens": tokens + 100}
        return encode_request(self.server.url, api, turns, None if plain else TOOL, **limit, **more)

    async def _send(self, request: bytes) -> Stream:
        return await Stream().run(self.server.url, request)

    async def _send_on_socket(self, request: bytes) -> Stream:
        async with Socket(self.server.url) as socket:
            return await socket.ask(request)
