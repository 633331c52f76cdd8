import asyncio

import pytest

from parsers.errors import InvalidRequestError
from runtime.engine.base import engine_error
from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.generation.output import Listener, Usage
from runtime.generation.plan import Sampling
from runtime.responses.loop import Loop
from tests.support.every_format import SETUPS
from tests.support.stepped_engine import serve, settle


class TwoGenerations:
    """The second waits for `may_go_on`, as it would for a tool."""

    async def start(self):
        self.service = serve(next(setup for setup in SETUPS if setup.label == "qwen3").load())
        self.engine, self.caller, self.may_go_on = self.service.engine, Caller(), asyncio.Future()
        self.plans = [await self.service.plan_plain(self.caller, ["Hi."], Sampling()) for _ in range(2)]
        self.loop = Loop(self.service)
        self.loop.start(self.course)
        await settle()
        await self.engine.play(self.engine.receivers[0], [[40, 41, 42]])
        return self

    async def course(self, loop):
        await loop.generate(self.plans[0], Listener())
        await self.may_go_on
        await loop.generate(self.plans[1], Listener())

    async def go_on(self):
        self.may_go_on.set_result(None)
        await settle()


@pytest.fixture
async def two():
    return await TwoGenerations().start()


async def test_usage_adds_up_and_the_last_generation_gives_the_reason(two):
    assert two.loop.accepted.done() and not two.loop.ended.done()
    await two.go_on()
    await two.engine.play(two.engine.receivers[1], [[43]], cut_off=True)
    assert two.loop.ended.done() and two.loop.finish_reason == "length"
    assert two.loop.usage == Usage(prompt_tokens=10, cached_tokens=4, output_tokens=4)
    assert (two.caller.log_fields["output_tokens"], two.caller.log_fields["outcome"]) == (4, "length")


async def test_a_cancel_aborts_the_running_generation(two):
    await two.go_on()
    two.loop.cancel("cancelled")
    await settle()
    assert two.loop.ended.done() and two.loop.cancelled and not two.engine.running


@pytest.mark.parametrize("how", ["cancel", "shutdown"])
async def test_no_generation_starts_after_the_loop_is_broken_off(two, how):
    if how == "cancel":
        two.loop.cancel("cancelled")
    else:
        two.service.fail_all(ApiError(503, "shutting_down", "over"))
    await two.go_on()
    assert two.loop.ended.done() and two.loop.is_broken_off
    assert len(two.engine.requests) == 1 and two.loop.usage.output_tokens == 3


async def test_the_engines_failure_is_the_loops(two):
    await two.go_on()
    two.engine.receivers[1].on_failure(engine_error("out of memory"))
    await settle()
    assert two.loop.ended.done() and two.loop.error.status == 502


async def test_what_the_course_raises_is_the_loops_error(two):
    two.may_go_on.set_exception(InvalidRequestError("too long", "input"))
    await settle()
    assert two.loop.ended.done() and (two.loop.error.status, str(two.loop.error)) == (400, "too long")
