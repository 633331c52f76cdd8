"""The client of an attached engine, against small servers that each misbehave in one way."""

import asyncio
import contextlib

import aiohttp
import orjson
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from parsers.tokens.vocabulary import token_ids
from runtime.engine import remote
from runtime.engine.base import EngineRequest, Logprob, Prefill
from runtime.engine.parameters import SamplingParameters
from runtime.engine.remote import RemoteEngine
from runtime.errors import StartupError

STOP = {"type": "stop", "matched": 3}


class Receiver:
    def __init__(self, engine, top_logprobs=None):
        self.prefills, self.tokens, self.logprobs = [], [], []
        self.ended = asyncio.get_running_loop().create_future()
        self.abort = engine.submit(EngineRequest(token_ids([7, 8]), SamplingParameters(), top_logprobs), self)

    def on_prefill(self, prefill):
        self.prefills.append(prefill)

    def flush(self):
        pass

    def on_tokens(self, tokens, logprobs=None):
        self.tokens += tokens
        self.logprobs += logprobs or ()

    def on_finish(self, cut_off):
        self.ended.set_result("length" if cut_off else "stop")

    def on_failure(self, error):
        self.abort()
        self.ended.set_result(error)


def event(ids, total, finish=None):
    meta = {"prompt_tokens": 2, "cached_tokens": 1, "completion_tokens": total, "finish_reason": finish}
    meta["output_token_logprobs"] = [[-token, token, None] for token in ids]
    meta["output_top_logprobs"] = [[[-0.1, token + 1, None]] for token in ids]
    return {"output_ids": ids, "meta_info": meta}


def streaming(*events, piece=1 << 20):
    async def generate(request):
        response = web.StreamResponse()
        await response.prepare(request)
        data = b"".join(b"data: %b\n\n" % orjson.dumps(each) for each in events) + b"data: [DONE]\n\n"
        for start in range(0, len(data), piece):
            await response.write(data[start : start + piece])
            await asyncio.sleep(0)
        return response

    return generate


def answering(body=None, status=200):
    async def answer(request):
        return web.json_response(body, status=status)

    return answer


@contextlib.asynccontextmanager
async def attached(**routes):
    app = web.Application()
    for name, handler in ({"health": answering()} | routes).items():
        app.router.add_route("*", f"/prefix/{name}", handler)
    async with TestServer(app) as server:
        engine = RemoteEngine(str(server.make_url("/prefix")), None, 1000)
        try:
            yield engine
        finally:
            await engine.close()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@contextlib.asynccontextmanager
async def watching(engine):
    running = asyncio.create_task(engine.run())
    try:
        await until(lambda: engine.ready or running.done())
        assert engine.ready or await running
        yield
    finally:
        running.cancel()


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(remote, "_PROBE_INTERVAL", 0.01)
    monkeypatch.setattr(remote, "_RETRY_INTERVAL", 0.01)


@pytest.mark.parametrize("piece", [7, 1 << 20])
@pytest.mark.parametrize(
    "events",
    [
        [event([1], 1), event([2, 2], 3), event([3], 4, STOP)],
        [event([1], 1), event([1, 2, 2], 3), event([1, 2, 2, 3], 4, STOP)],
        [event([], 0), event([1, 2, 2, 3], 4), event([], 4, STOP)],
    ],
    ids=["incremental", "cumulative", "with-empty-steps"],
)
async def test_each_token_arrives_once(events, piece):
    async with attached(generate=streaming(*events, piece=piece)) as engine:
        receiver = Receiver(engine, top_logprobs=1)
        assert await receiver.ended == "stop"
    assert (receiver.prefills, receiver.tokens) == ([Prefill(2, 1)], [1, 2, 2, 3])
    assert receiver.logprobs == [Logprob(token, -token, [token + 1], [-0.1]) for token in receiver.tokens]


async def test_an_event_may_be_of_any_length():
    ids = list(range(20_000))
    async with attached(generate=streaming(event(ids, len(ids), {"type": "length"}))) as engine:
        receiver = Receiver(engine)
        assert (await receiver.ended, receiver.tokens) == ("length", ids)


@pytest.mark.parametrize(
    ("generate", "status", "words"),
    [
        (answering({"error": "bad field"}, 400), 400, "bad field"),
        (answering(status=503), 503, "unavailable"),
        (answering(status=401), 502, "failed"),
        (streaming({"error": {"message": "too long", "code": 400}}), 400, "too long"),
        (streaming({"error": "worker lost"}), 502, "worker lost"),
        (streaming(event([], 0, {"type": "abort", "message": "queue full", "status_code": 503})), 503, "queue full"),
        (streaming(event([1], 1)), 502, "ended early"),
        (streaming(event([1], 1), event([3], 3, STOP)), 502, "left tokens out"),
        (streaming({"text": "from another kind of server"}), 500, "failed"),
    ],
)
async def test_a_failure_has_its_status_and_is_followed_by_an_abort(generate, status, words):
    aborted = asyncio.Event()

    async def abort_request(request):
        aborted.set()
        return web.Response()

    async with attached(generate=generate, abort_request=abort_request) as engine:
        error = await Receiver(engine).ended
        await until(aborted.is_set)
    assert error.status == status and words in str(error)


async def test_an_abort_that_overtakes_its_request_is_repeated():
    ids, aborts = [], []

    async def generate(request):
        ids.append((await request.json())["rid"])
        await until(lambda: len(aborts) > 1)
        return await streaming(event([1], 1, {"type": "abort"}))(request)

    async def abort_request(request):
        aborts.append((await request.json())["rid"])
        return web.Response()

    async with attached(generate=generate, abort_request=abort_request) as engine:
        receiver = Receiver(engine)
        await until(lambda: ids)
        receiver.abort()
        await until(lambda: len(aborts) > 1)
    assert set(aborts) == set(ids)
    assert not (receiver.tokens or receiver.ended.done())


async def test_without_an_abort_route_the_connection_is_closed():
    transports = []

    async def generate(request):
        transports.append(request.transport)
        await until(transports[0].is_closing)
        return web.Response()

    async with attached(generate=generate) as engine:
        receiver = Receiver(engine)
        await until(lambda: transports)
        receiver.abort()
        await until(transports[0].is_closing)
        assert not receiver.ended.done()


@pytest.mark.parametrize(
    ("server_info", "max_tokens"),
    [
        (answering({"max_req_input_len": 500}), 500),
        (answering({"max_req_input_len": 500, "speculative_num_steps": 3, "speculative_num_draft_tokens": 4}), 496),
        (answering({"router_manager": True}), 994),
        (answering(status=404), 994),
    ],
)
async def test_the_context_is_the_engines_or_else_the_models(server_info, max_tokens):
    async with attached(server_info=server_info) as engine, watching(engine):
        assert engine.max_tokens == max_tokens


@pytest.mark.parametrize(("info", "limit"), [({"max_req_input_len": 500}, None), ({"router_manager": True}, 992)])
async def test_a_router_is_given_the_rest_of_the_context_as_a_number(info, limit):
    limits = []

    async def generate(request):
        limits.append((await request.json())["sampling_params"].get("max_new_tokens"))
        return await streaming(event([3], 1, STOP))(request)

    async with attached(server_info=answering(info), generate=generate) as engine, watching(engine):
        await Receiver(engine).ended
    assert limits == [limit]


@pytest.mark.parametrize(
    ("server_info", "words"),
    [(answering(status=401), "--engine-api-key"), (answering({"skip_tokenizer_init": True}), "grammars")],
)
async def test_an_engine_that_cannot_serve_ends_the_start(server_info, words):
    async with attached(server_info=server_info) as engine:
        with pytest.raises(StartupError, match=words):
            await engine.run()


async def test_an_engine_that_falls_silent_fails_its_streams_and_is_taken_back(monkeypatch):
    monkeypatch.setattr(remote, "_HEALTH", aiohttp.ClientTimeout(total=0.2))
    is_silent = False

    async def health(request):
        await until(lambda: not is_silent)
        return web.Response()

    async def generate(request):
        await until(lambda: receiver.ended.done())
        return web.Response()

    async with attached(health=health, generate=generate) as engine, watching(engine):
        receiver, is_silent = Receiver(engine), True
        assert "stopped answering" in str(await receiver.ended)
        assert not engine.ready and engine.healthy
        is_silent = False
        await until(lambda: engine.ready)


@pytest.mark.parametrize(
    "sizes", [{"dp_size": 4, "attn_dp_size": 1}, {"dp_size": 1, "attn_dp_size": 4}, {"dp_size": 4}]
)
async def test_groups_of_data_parallel_attention_count_as_ranks(sizes):
    async with attached(server_info=answering({"max_req_input_len": 100} | sizes)) as engine, watching(engine):
        assert engine.dp_ranks == 4
