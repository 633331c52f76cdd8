"""Users who run coding agents against a server on a paper GPU, over Chat. All seconds here are on paper."""

import asyncio
import functools
import json
import random
import statistics
import time

import aiohttp

from parsers.conversation import Json
from scripts.benchmark.measures import Figures
from tests.support import harmony, o200k, session_shapes, wire
from tests.support.paper_engine import SCALE
from tests.support.replay import Replay
from tests.support.session_shapes import StepShape

_WARM_UP_SECONDS = 480
_MEASURED_SECONDS = 1440
# About what harmony's headers, and the replay's marker, add to a message.
_INPUT_FRAMING_TOKENS = 24
_OUTPUT_FRAMING_TOKENS = 22


async def measure_fleet(url: str, replay: Replay, users: int, key: str = "none") -> Figures:
    """The same number of users always brings the same sessions."""
    connector, patience = aiohttp.TCPConnector(limit=0, force_close=True), aiohttp.ClientTimeout(total=None)
    headers = {"Authorization": f"Bearer {key}"}
    async with aiohttp.ClientSession(url, connector=connector, timeout=patience, headers=headers) as http:
        fleet = _Fleet(http, replay, f"{users} users")
        tasks = [asyncio.create_task(fleet.run_user(number)) for number in range(users)]
        seconds = (_WARM_UP_SECONDS + _MEASURED_SECONDS) / SCALE
        failed, running = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
        figures = None if failed else fleet.figures()
        for task in running:
            task.cancel()
        await asyncio.gather(*failed)
    assert figures
    return figures


class _Fleet:
    def __init__(self, http: aiohttp.ClientSession, replay: Replay, seed: str) -> None:
        self._http = http
        self._replay = replay
        self._seed = seed
        self._began_at = time.monotonic()
        self._system_prompt = _words(random.Random(seed), session_shapes.SHARED_TOKENS)
        self._step_seconds: list[float] = []
        self._open_steps: dict[int, float] = {}
        """When each user's current step began."""
        self._refusals = 0

    def figures(self) -> Figures:
        """A step that hasn't ended counts with its time so far, so that a starved user shows."""
        now = self._now()
        seconds = [*self._step_seconds, *(now - began_at for began_at in self._open_steps.values())]
        return {
            "steps_a_minute": len(self._step_seconds) / (now - _WARM_UP_SECONDS) * 60,
            "median_step_s": statistics.median(seconds),
            "longest_step_s": max(seconds),
            "refusals": self._refusals,
        }

    async def run_user(self, user: int) -> None:
        rng = random.Random(f"{self._seed} {user}")
        await asyncio.sleep(rng.random() * session_shapes.LONGEST_PAUSE / SCALE)
        steps = session_shapes.draw_session_under_way(rng)
        while True:
            await self._run_session(user, steps, random.Random(rng.random()))
            await asyncio.sleep(session_shapes.SECONDS_BETWEEN_SESSIONS / SCALE)
            steps = session_shapes.draw_session(rng)

    async def _run_session(self, user: int, steps: list[StepShape], rng: random.Random) -> None:
        messages: list[Json] = [{"role": "system", "content": self._system_prompt}]
        for step in steps:
            await asyncio.sleep(step.pause / SCALE)
            text = _words(rng, step.output, _OUTPUT_FRAMING_TOKENS)
            ending = harmony.final(text) if step.ends_turn else harmony.call("run", json.dumps({"q": text}))
            content = _words(rng, step.added, _INPUT_FRAMING_TOKENS) + self._replay.stage(harmony.think() + ending)
            calls = messages[-1].get("tool_calls")
            sender = {"role": "tool", "tool_call_id": calls[0]["id"]} if calls else {"role": "user"}
            messages.append(sender | {"content": content})
            self._open_steps[user] = self._now()
            reply = await self._ask(messages)
            began_at = self._open_steps.pop(user)
            if reply is None:
                return
            said = reply["content"] if step.ends_turn else reply["tool_calls"][0]["function"]["arguments"]
            assert text.strip() in said, reply
            messages.append(reply)
            if self._now() > _WARM_UP_SECONDS:
                self._step_seconds.append(self._now() - began_at)

    async def _ask(self, messages: list[Json]) -> Json | None:
        """None if the session has outgrown the context. The time for retries counts as the step's."""
        asked = {"model": "gpt-oss", "messages": messages, "tools": wire.tools("chat", "run")}
        while True:
            async with self._http.post(wire.CHAT, json=asked) as response:
                body = await response.json()
            if response.status != 429:
                break
            self._refusals += 1
            await asyncio.sleep(float(response.headers["Retry-After"]) / SCALE)
        if response.status == 400 and "context" in str(body):
            return None
        assert response.status == 200, body
        return dict(body["choices"][0]["message"])

    def _now(self) -> float:
        return (time.monotonic() - self._began_at) * float(SCALE)


def _words(rng: random.Random, tokens_in_life: int, framing_tokens: int = 0) -> str:
    return "".join(rng.choices(_one_token_words(), k=max(tokens_in_life // SCALE - framing_tokens, 1)))


@functools.cache
def _one_token_words() -> list[str]:
    texts = (o200k.decode([token]) for token in range(1000, 9000))
    return [text for text in texts if text[0] == " " and text[1:].isascii() and text[1:].isalpha()]
