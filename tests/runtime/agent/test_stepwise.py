import asyncio

import pytest

from parsers.errors import InvalidRequestError
from runtime.agent.stepwise import StepwiseJob
from runtime.agent.writer import Writer
from runtime.engine.base import engine_error
from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.generation.choices.output import Listener, Usage
from runtime.generation.plan import Sampling
from tests.support.every_format import SETUPS
from tests.support.stepped_engine import serve, settle


class TwoGenerations(StepwiseJob):
    """The second waits for `may_go_on`, as it would for a tool."""

    def __init__(self, max_tokens=None):
        self.service = serve(next(setup for setup in SETUPS if setup.label == "qwen3").load())
        super().__init__(self.service, Writer(), max_tokens)
        self.engine, self.caller, self.may_go_on = self.service.engine, Caller(), asyncio.Future()

    async def begun(self):
        self.plans = [await self.service.plan_plain(self.caller, ["Hi."], Sampling()) for _ in range(2)]
        self.start()
        await settle()
        await self.engine.play(self.engine.receivers[0], [[40, 41, 42]])
        return self

    async def _run(self):
        await self.generate(self.plans[0], Listener())
        await self.may_go_on
        await self.generate(self.plans[1], Listener())

    async def go_on(self):
        self.may_go_on.set_result(None)
        await settle()


@pytest.fixture
async def two():
    return await TwoGenerations().begun()


async def test_usage_adds_up(two):
    assert two.accepted.done() and not two.ended.done()
    await two.go_on()
    await two.engine.play(two.engine.receivers[1], [[43]], cut_off=True)
    assert two.ended.done()
    assert two.usage == Usage(prompt_tokens=10, cached_tokens=4, output_tokens=4)
    assert (two.caller.log_fields["output_tokens"], two.caller.log_fields["outcome"]) == (4, "length")


async def test_a_cancel_aborts_the_running_generation(two):
    await two.go_on()
    two.cancel("cancelled")
    await settle()
    assert two.ended.done() and two.cancelled and not two.engine.running


@pytest.mark.parametrize("how", ["cancel", "shutdown"])
async def test_no_generation_starts_after_the_loop_is_broken_off(two, how):
    if how == "cancel":
        two.cancel("cancelled")
    else:
        two.service.fail_all(ApiError(503, "shutting_down", "over"))
    await two.go_on()
    assert two.ended.done() and two.is_broken_off
    assert len(two.engine.requests) == 1 and two.usage.output_tokens == 3


async def test_the_engines_failure_is_the_loops(two):
    await two.go_on()
    two.engine.receivers[1].on_failure(engine_error("out of memory"))
    await settle()
    assert two.ended.done() and two.error.status == 502


async def test_what_a_step_raises_is_the_loops_error(two):
    two.may_go_on.set_exception(InvalidRequestError("too long", "input"))
    await settle()
    assert two.ended.done() and (two.error.status, str(two.error)) == (400, "too long")


@pytest.mark.parametrize(("budget", "limits"), [(10, [10, 7]), (3, [3])])
async def test_each_generation_gets_what_is_left_of_one_budget(budget, limits):
    two = await TwoGenerations(budget).begun()
    await two.go_on()
    assert [request.parameters.max_tokens for request in two.engine.requests] == limits
    assert two.finish_reason == ("length" if budget == 3 else None)
