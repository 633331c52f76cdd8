"""A heavy tenant's long prompt is prefilled in slices, which its client never notices."""

import asyncio

import pytest

from runtime.engine.base import Prefill, engine_error
from runtime.engine.parameters import SamplingParameters
from runtime.engine.scheduling import Scheduling
from runtime.generation.caller import Caller
from runtime.generation.choices.output import Listener
from runtime.generation.plan import Sampling
from runtime.sessions.line import Line
from runtime.tenants.tenant import Tenant
from tests.support.every_format import SETUPS
from tests.support.stepped_engine import serve, settle

HEAVY, SMALL = Tenant("heavy"), Tenant("small")
BATCH, LENGTH = 1000, 3500


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(Line, "running_share", lambda _, tenant: 1 / 2 if tenant == HEAVY else 1)
    service = serve(next(setup for setup in SETUPS if setup.label == "qwen3").load(), api_keys=("heavy", "small"))
    service.engine.scheduling = Scheduling(10**6, batch_tokens=BATCH)
    return service


async def start(service, tenant, length=LENGTH, **sampling):
    plan = await service.plan_plain(Caller(tenant), [[100] * length], Sampling(**sampling))
    generation = service.start(plan, Listener())
    await settle()
    return generation


async def prefill_latest(service, cached, host_tokens=0):
    engine = service.engine
    engine.receivers[-1].on_prefill(Prefill(len(engine.requests[-1].prompt), cached, host_tokens=host_tokens))
    await settle()


def lengths(service):
    return [len(request.prompt) for request in service.engine.requests]


async def test_each_slice_extends_the_last_and_the_usage_is_that_of_one_prefill(service):
    parameters = SamplingParameters(max_tokens=50, min_tokens=9)
    generation = await start(service, HEAVY, parameters=parameters, top_logprobs=2, cache_salt="mine")
    await prefill_latest(service, cached=200, host_tokens=150)
    for cached in 1000, 2000, 3000:
        await prefill_latest(service, cached)
    assert lengths(service) == [1000, 2000, 3000, LENGTH]
    assert (generation.usage.prompt_tokens, generation.usage.cached_tokens) == (LENGTH, 200)
    assert service._metrics.host_tokens == 150
    *slices, whole = service.engine.requests
    assert {request.cache_scope for request in slices} == {whole.cache_scope}
    assert {(each.parameters.max_tokens, each.parameters.min_tokens, each.top_logprobs) for each in slices} == {
        (2, None, None)
    }
    assert (whole.parameters.max_tokens, whole.parameters.min_tokens, whole.top_logprobs) == (50, 9, 2)


async def test_other_prompts_go_whole(service):
    await start(service, SMALL)
    await prefill_latest(service, cached=0)
    service.engine.receivers[-1].on_finish(cut_off=False)
    await start(service, HEAVY, prompt_logprobs=0)
    assert lengths(service) == [LENGTH, LENGTH]


async def test_no_slice_is_sent_while_a_far_smaller_tenant_runs(service):
    small = await start(service, SMALL, length=10)
    await prefill_latest(service, cached=0)
    for salt in "abc":
        await start(service, HEAVY, cache_salt=salt)
    assert lengths(service) == [10, 1000], "with one prompt, it is not yet far larger"
    small.cancel("disconnect")
    await asyncio.sleep(0.01)
    assert lengths(service) == [10, 1000, 1000]


async def test_a_client_that_leaves_takes_its_slice_out_of_the_engine(service):
    generation = await start(service, HEAVY)
    await prefill_latest(service, cached=0)
    service.engine.receivers[0].on_finish(cut_off=True)
    service.engine.receivers[1].on_prefill(Prefill(2000, 1000))
    generation.cancel("disconnect")
    await settle()
    assert lengths(service) == [1000, 2000] and not service.engine.running
    [rank] = service.placement._ranks
    assert (rank.running, rank.prefilling, rank.dispatcher._backlogs) == (0, 0, {})


async def test_a_slice_that_fails_is_its_requests_failure(service):
    generation, error = await start(service, HEAVY), engine_error("gone")
    service.engine.receivers[0].on_failure(error)
    await settle()
    assert (lengths(service), generation.error, service.engine.running) == ([1000], error, set())


async def test_a_prompt_that_shares_what_another_has_yet_to_prefill_is_sliced_too(service):
    for _ in range(2):
        await start(service, HEAVY)
    assert lengths(service) == [1000, 1000]


async def test_the_rest_goes_before_its_tenants_other_work_and_its_wait_counts_as_queueing(service):
    service.engine.scheduling = Scheduling(10**6, batch_tokens=BATCH, most_running=1)
    sliced = await start(service, HEAVY, length=1500)
    small = await start(service, SMALL, length=10)
    await start(service, HEAVY, length=50)
    await prefill_latest(service, cached=0)
    await asyncio.sleep(0.2)
    small.cancel("disconnect")
    await asyncio.sleep(0.01)
    assert lengths(service) == [1000, 10, 1500]
    await prefill_latest(service, cached=1000)
    times = sliced._reports[0].stage_times()
    assert times["queue_ms"] >= 200


async def test_slices_that_were_cached_unexpectedly_leave_the_usage_as_it_is(service):
    service.engine.scheduling = Scheduling(10**6, batch_tokens=BATCH, page_tokens=50)
    generation = await start(service, HEAVY)
    for cached in 950, 1950, 2950, 3450:
        await prefill_latest(service, cached)
    assert generation.usage.cached_tokens == 3450


async def test_slices_end_if_the_engine_does_not_keep_them(service):
    """Each would otherwise prefill all the earlier ones again."""
    generation = await start(service, HEAVY, length=9000)
    for _ in range(3):
        await prefill_latest(service, cached=0)
    assert lengths(service) == [1000, 2000, 9000] and generation.usage.cached_tokens == 0
