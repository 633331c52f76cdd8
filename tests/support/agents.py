"""An agent's session on the real engine, which counts the prompt tokens that it makes the engine compute."""

import os.path
import random

from tests.support import o200k, wire
from tests.support.harmony import call, final, think

TOOLS = wire.tools("chat", "find", description="Finds things.", parameters={"type": "object", "properties": {}})


def numbers(rng, tokens):
    return " ".join(str(rng.randrange(1000)) for _ in range(tokens // 2))


class Agent:
    """It speaks Chat and sends back all that it was given, which is the best that a client can do for the cache."""

    def __init__(self, http, replay, system_prompt, seed):
        self._http, self._replay, self._rng = http, replay, random.Random(seed)
        self._messages = [{"role": "system", "content": system_prompt}]
        self.requests = []
        """For each one: its messages, what the model said, and its usage."""

    def turn(self, calls=3, result_tokens=1000):
        self._messages.append({"role": "user", "content": numbers(self._rng, 200)})
        for number in range(calls):
            (made,) = self._ask(call("find", f'{{"q":"{number}"}}'))["tool_calls"]
            result = numbers(self._rng, result_tokens)
            self._messages.append({"role": "tool", "tool_call_id": made["id"], "content": result})
        self._ask(final(numbers(self._rng, 100)))

    def _ask(self, ending):
        said = think(numbers(self._rng, 300)) + ending
        self._messages[-1]["content"] += self._replay.stage(said)
        asked = {"model": "gpt-oss", "messages": self._messages, "tools": TOOLS, "max_tokens": 600}
        reply = wire.post(self._http, wire.CHAT, **asked).json()
        self.requests.append((list(self._messages), said, reply["usage"]))
        self._messages.append(reply["choices"][0]["message"])
        return self._messages[-1]

    def computed(self):
        """For each request, the prompt tokens that were not cached."""
        usages = (usage for _, _, usage in self.requests)
        return [u["prompt_tokens"] - (u.get("prompt_tokens_details") or {}).get("cached_tokens", 0) for u in usages]

    def least(self, known=()):
        """The same for a perfect prefix cache that starts with the ids `known`. It needs Descant's `/v1/render`."""
        seen, least = [list(known)], []
        for messages, said, _ in self.requests:
            ids = self.prompt(messages)
            least.append(len(ids) - max(len(os.path.commonprefix([ids, earlier])) for earlier in seen))  # noqa: RUF071
            seen.append(ids + o200k.encode(said)[:-1])
        return least

    def prompt(self, messages):
        return wire.post(self._http, "/v1/render", messages=messages, tools=TOOLS).json()["ids"]
