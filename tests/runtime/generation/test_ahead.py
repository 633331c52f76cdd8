import asyncio

import pytest

from parsers.conversation import Assistant, Conversation, Speech, User
from runtime.engine.base import engine_error
from runtime.generation.caller import Caller
from runtime.generation.choices.output import Listener
from runtime.generation.plan import Sampling
from runtime.tenants.tenant import Tenant
from tests.support.every_format import SETUPS
from tests.support.stepped_engine import serve

ANSWER = " ".join(map(str, range(1000)))


def served(**settings):
    return serve(next(setup for setup in SETUPS if setup.label == "qwen3").load(), **settings)


async def ask(service, *messages):
    plan = await service.plan(
        Caller(Tenant("me")), Conversation(list(messages)), Sampling(cache_salt="mine"), "messages"
    )
    service.start(plan, Listener())
    return service.engine.receivers[-1]


async def answer(service, receiver, cut_off=False):
    await service.engine.play(receiver, [service.vocabulary.encode(ANSWER)], cut_off)


async def requests_after_a_while(engine, expected):
    """Waits for that many, and then long enough for one more to come if it would."""
    async with asyncio.timeout(10):
        while len(engine.requests) < expected:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    await asyncio.sleep(0.15)
    return len(engine.requests)


async def test_the_next_turns_history_is_prefilled_in_slices():
    service = served(prefill_ahead=True)
    await answer(service, await ask(service, User(["Count."])))
    for count in 2, 3:
        assert await requests_after_a_while(service.engine, count) == count
        await service.engine.play(service.engine.receivers[-1], [[1]])
    assert await requests_after_a_while(service.engine, 3) == 3
    await ask(service, User(["Count."]), Assistant([Speech(ANSWER)]), User(["On!"]))
    _, first, second, following = service.engine.requests
    assert len(first.prompt) < len(second.prompt) and second.prompt == following.prompt[: len(second.prompt)]
    assert service.vocabulary.decode(following.prompt[len(second.prompt) :]).startswith("On!")
    assert (second.parameters.max_tokens, second.cache_owner, second.cache_salt) == (2, "me", "mine")


async def test_it_waits_while_a_real_request_has_no_token_and_gives_up_on_a_failure():
    service = served(prefill_ahead=True)
    first, waiting = await ask(service, User(["Count."])), await ask(service, User(["Other."]))
    await answer(service, first)
    assert await requests_after_a_while(service.engine, 2) == 2
    await service.engine.play(waiting, [[1]], cut_off=True)
    assert await requests_after_a_while(service.engine, 3) == 3
    service.engine.receivers[-1].on_failure(engine_error("full", 503))
    assert await requests_after_a_while(service.engine, 3) == 3
    assert not service.engine.running


async def test_nothing_is_prefilled_for_a_choice_while_another_runs():
    service = served(prefill_ahead=True)
    plan = await service.plan(Caller(), Conversation([User(["Count."])]), Sampling(choices=2), "messages")
    service.start(plan, Listener())
    await answer(service, service.engine.receivers[0])
    assert await requests_after_a_while(service.engine, 2) == 2


@pytest.mark.parametrize(("is_on", "cut_off"), [(False, False), (True, True)])
async def test_it_takes_the_flag_and_a_final_answer(is_on, cut_off):
    service = served(prefill_ahead=is_on)
    await answer(service, await ask(service, User(["Count."])), cut_off)
    assert await requests_after_a_while(service.engine, 1) == 1
