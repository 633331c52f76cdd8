"""What grammars cost on the real scheduler: the wait for a new one, the memory that it keeps, and each token's mask."""

import asyncio
import itertools
import statistics
import tempfile

from scripts.benchmark.measures import Figures, prose
from scripts.benchmark.usage import cpu_seconds
from scripts.streams import Json, Stream, encode_request
from tests.support import o200k, real_engine
from tests.support.harmony import call, think
from tests.support.replay import Replay
from tests.support.servers import Server

_TOOLS, _SETS = 128, 7


def measure_grammars() -> dict[str, Figures]:
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(folder)
        flags = "--max-total-tokens", 200_000, "--disable-overlap-schedule"
        with real_engine.descant(*flags, env=replay.environment) as server:
            return {"128 strict tools": asyncio.run(_measure(server, replay))}


async def _measure(server: Server, replay: Replay) -> Figures:
    """Each set of tools is new, and is sent both strict and not. The two prompts are as long, and neither is cached."""
    (scheduler,) = real_engine.schedulers(server)
    numbers = itertools.count()

    async def send(script: str, strict: bool) -> Stream:
        tools = _tools(next(numbers), strict)
        request = encode_request(server.url, "chat", [("user", replay.stage(script))], tools=tools, max_tokens=2000)
        return await Stream().run(server.url, request)

    async def first_token(strict: bool) -> float:
        reply = await send(think("Noted.") + call("tool_0", '{"text": "a"}'), strict)
        return reply.times_of(b"Not")[0] - reply.sent_at

    async def scheduler_cost(strict: bool) -> float:
        script = think(prose(1000)) + call("tool_0", f'{{"text": "{prose(500)}"}}')
        before = cpu_seconds(server.process)
        assert prose(500) in "".join((await send(script, strict)).deltas())
        return cpu_seconds(server.process).since(before).scheduler / len(o200k.encode(script))

    await first_token(strict=True)  # Warms up.
    free = [await first_token(strict=False) for _ in range(_SETS)]
    resident = scheduler.memory_info().rss
    held = [await first_token(strict=True) for _ in range(_SETS)]
    return {
        "unconstrained_start_ms": statistics.median(free) * 1e3,
        "strict_start_ms": statistics.median(held) * 1e3,
        "mb_per_set": (scheduler.memory_info().rss - resident) / _SETS / 1e6,
        "unconstrained_token_us": await scheduler_cost(strict=False) * 1e6,
        "strict_token_us": await scheduler_cost(strict=True) * 1e6,
    }


def _tools(number: int, strict: bool) -> list[Json]:
    tools = []
    for index in range(_TOOLS):
        properties = {
            "text": {"type": "string", "maxLength": 4000 + number * _TOOLS + index},
            "link": {"type": "string", "format": "uri"},
            "count": {"type": "integer"},
        }
        schema = {"type": "object", "properties": properties, "required": ["text"], "additionalProperties": False}
        function = {"name": f"tool_{index}", "description": f"Of set {number}.", "parameters": schema, "strict": strict}
        tools.append({"type": "function", "function": function})
    return tools
