"""API keys' cached prefixes are kept apart, or the start says why they can't be."""

import pytest

from parsers.conversation import Conversation, User
from runtime.engine.startup import prepare_embedded
from runtime.errors import StartupError
from runtime.generation.caller import Caller
from runtime.generation.plan import Sampling
from runtime.settings import Settings
from runtime.tenants.tenant import Tenant
from tests.support import servers, wire
from tests.support.every_format import SETUPS
from tests.support.scripted_engine import ScriptedEngine
from tests.support.stepped_engine import serve


async def cache_of(service, owner, client_salt=None):
    """The salt that the engine gets, and the scope by which Descant tracks what the engine has seen."""
    plan = await service.plan(
        Caller(Tenant(owner)), Conversation([User(["Hi"])]), Sampling(cache_salt=client_salt), "input"
    )
    request = plan.request(0)
    return request.generate_fields("id", needs_seed=False).get("cache_salt"), request.cache_scope


async def test_a_clients_salt_divides_its_own_keys_cache_and_reaches_no_other():
    service = serve(SETUPS[0].load())
    of_b, _ = await cache_of(service, "b")
    caches = [await cache_of(service, owner, salt) for owner in "ab" for salt in (None, "b", "x", of_b)]
    salts, scopes = zip(*caches, strict=True)
    assert len(set(salts)) == len(set(scopes)) == 8
    assert await cache_of(service, "a", "") == caches[0]


async def test_share_cache_leaves_only_the_clients_salt():
    service = serve(SETUPS[0].load(), share_cache=True)
    assert await cache_of(service, "a") == await cache_of(service, "b") != await cache_of(service, "b", "mine")


@pytest.mark.parametrize("flags", [["--enable-flexkv"], ["--radix-cache-backend", "flexkv"]])
def test_flexkv_with_several_keys_asks_for_share_cache(flags):
    with pytest.raises(StartupError, match="--share-cache"):
        prepare_embedded(Settings(api_keys=["a", "b"], engine_flags=flags, log_level="info"))


@pytest.fixture(scope="module")
def router():
    with ScriptedEngine() as engine:
        del engine._info["max_req_input_len"]
        yield engine


@pytest.mark.slow
def test_a_router_with_several_keys_asks_for_share_cache(router):
    with servers.started(*servers.attach_flags(router), "--api-key", "a", "b") as server:
        assert server.process.wait(60) == 1
        assert "router" in server.log() and "--share-cache" in server.log()


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["a"], ["a", "b", "--share-cache"]])
def test_a_router_serves_keys_that_need_no_salt(router, flags):
    with servers.attached(router, "--api-key", *flags) as server:
        server.http.headers["Authorization"] = "Bearer a"
        assert wire.ask(server.http, "chat", "Hi.").text == "Hello."
