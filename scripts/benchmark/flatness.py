"""CPU per token for short and for long outputs, in every format.

Only harmony has a checkpoint for the real engine, so this attaches to the scripted one. It sends many tokens a step,
which leaves parsing and framing as most of the cost.
"""

import asyncio

from scripts.benchmark.measures import SENTENCE, TOOL, Figures
from scripts.benchmark.usage import cpu_seconds
from scripts.streams import Stream, encode_request
from tests.support import servers
from tests.support.every_format import SETUPS, Setup
from tests.support.scripted_engine import ScriptedEngine

_LABELS = ("harmony", "json", "command3", "command4", "qwen3")
_SHORT, _LONG = 600, 60_000


def measure_flatness() -> dict[str, Figures]:
    return {setup.format_name: _measure(setup) for setup in SETUPS if setup.label in _LABELS}


def _measure(setup: Setup) -> Figures:
    with ScriptedEngine(setup.folder()) as engine, servers.attached(engine) as server:

        async def cost(template: str, around: str, tokens: int) -> float:
            content = around % (SENTENCE * (tokens // len(engine.encode(SENTENCE)))).strip()
            play = engine.stage(template % content, step=100)
            request = encode_request(server.url, "chat", [("user", play.marker)], TOOL | {"name": "find"})
            before, count = cpu_seconds(server.process), 2 * _LONG // tokens
            replies = [await Stream().run(server.url, request) for _ in range(count)]
            spent = cpu_seconds(server.process).since(before).front_end
            assert all("".join(reply.deltas()) == content for reply in replies)
            return spent / (count * len(play.turns[0])) * 1e6

        kinds = {"text": (setup.answer, "%s"), "call": (setup.call, '{"text": "%s"}')}
        return {f"{kind}_{n}_us": asyncio.run(cost(*kinds[kind], n)) for kind in kinds for n in (_SHORT, _LONG)}
