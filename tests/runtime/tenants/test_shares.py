"""What runs short goes by weight: places, worker threads and containers."""

import asyncio
import contextlib
import threading

import pytest

from runtime.errors import ApiError
from runtime.generation.admission import Admission
from runtime.generation.caller import Caller
from runtime.generation.workers import in_worker
from runtime.tenants.tenant import Tenant
from runtime.tools.outcome import ToolError
from runtime.tools.pool import Pool, private_key

FLOOD, HEAVY = Tenant("flood"), Tenant("heavy", weight=3)


def take_all(admission, tenant, held):
    before = admission.taken
    with contextlib.suppress(ApiError):
        while True:
            held.enter_context(admission.place(tenant))
    return admission.taken - before


def test_places_are_lent_out_and_a_flood_refuses_nobody_their_share():
    admission = Admission(8)
    with contextlib.ExitStack() as held:
        assert [take_all(admission, tenant, held) for tenant in (FLOOD, HEAVY, FLOOD)] == [8, 6, 0]
        assert sum(take_all(admission, Tenant(str(number)), held) for number in range(100)) == 2
    with contextlib.ExitStack() as held:
        assert take_all(admission, Tenant("capped", max_concurrent_requests=3), held) == 3


async def test_work_does_not_queue_behind_another_tenants():
    one_may_end = threading.Semaphore(0)
    flood = asyncio.gather(*(in_worker(Caller(FLOOD), one_may_end.acquire) for _ in range(40)))
    await asyncio.sleep(0.1)
    other = asyncio.ensure_future(in_worker(Caller(HEAVY), lambda: "done"))
    await asyncio.sleep(0)
    try:
        one_may_end.release(2)
        assert await asyncio.wait_for(other, 30) == "done"
    finally:
        one_may_end.release(40)
        await flood


class Member:
    async def close(self):
        pass


def use(pool, tenant, name):
    return pool.use(private_key(tenant.owner, str(name)), Member, tenant.weight)


async def touch(pool, tenant, names):
    for name in names:
        async with use(pool, tenant, name):
            pass


def kept(pool, tenant, names):
    return sum(private_key(tenant.owner, str(name)) in pool for name in names)


async def test_a_flood_evicts_only_its_own_containers_down_to_its_share():
    pool = Pool(8, 60)
    await touch(pool, HEAVY, range(2))
    await touch(pool, FLOOD, range(50))
    assert (kept(pool, HEAVY, range(2)), kept(pool, FLOOD, range(44, 50))) == (2, 6)
    await touch(pool, HEAVY, range(50))
    assert (kept(pool, HEAVY, range(50)), kept(pool, FLOOD, range(50))) == (6, 2)
    await pool.close()


async def test_when_a_flood_keeps_all_busy_it_is_refused_and_another_tenant_gets_the_next():
    pool = Pool(2, 60)
    async with use(pool, FLOOD, 1):
        async with use(pool, FLOOD, 2):
            with pytest.raises(ToolError, match="busy"):
                await touch(pool, FLOOD, [3])
            other = asyncio.create_task(touch(pool, HEAVY, [1]))
            await asyncio.sleep(0.01)
            assert not other.done()
        await other
    assert kept(pool, HEAVY, [1]) == kept(pool, FLOOD, [1]) == 1
    await pool.close()
