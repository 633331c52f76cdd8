"""An engine that a test steps by hand, in the test's own event loop."""

import asyncio

from runtime.engine.base import Engine, Logprob, Prefill
from runtime.generation.choices.output import Listener
from runtime.generation.service import Service
from runtime.settings import Settings
from runtime.telemetry.metrics import Metrics


class SteppedEngine(Engine):
    ready, max_tokens, honours_seed = True, 10_000, True

    def __init__(self):
        super().__init__()
        self.requests, self.receivers, self.running = [], [], set()

    async def run(self):
        raise NotImplementedError

    list_adapters = describe = flush_cache = _check_health = run

    def submit(self, request, receiver):
        self.requests.append(request)
        self.receivers.append(receiver)
        self.running.add(receiver)
        return lambda: self.running.discard(receiver)

    async def play(self, receiver, steps, cut_off=False, logprobs=False):
        receiver.on_prefill(Prefill(5, 2))
        for step in steps:
            if receiver in self.running:
                receiver.on_tokens(step, [Logprob(token, -1.0, (), ()) for token in step] if logprobs else None)
        if receiver in self.running:
            receiver.on_finish(cut_off)
        await settle()


class Recorder(Listener):
    def __init__(self):
        self.told = []

    def open_item(self, output, item):
        self.told.append(("open", item.kind, item.call))
        return lambda text: self.told.append((text, item.logprobs.take()))

    def close_item(self, output, item):
        self.told.append(("close", item.complete, item.text, item.citations))

    def finish_choice(self, output):
        self.told.append(output.finish_reason)


def serve(model_format, **settings):
    return Service(model_format, SteppedEngine(), Settings(**settings), Metrics())


async def settle():
    """Lets the callbacks and tasks that wait on futures run."""
    for _ in range(10):
        await asyncio.sleep(0)
