"""The life of the process: open the port, load, serve, drain, exit."""

import asyncio
import contextlib
import functools
import gc
import resource
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from time import monotonic

import uvicorn

from parsers.errors import UnsupportedModelError
from runtime.api.state import ServerState
from runtime.app.assembly import create_app
from runtime.engine.base import Engine
from runtime.engine.embedded import EngineLostError
from runtime.errors import ApiError, StartupError
from runtime.generation.admission import Admission
from runtime.process.loading import load
from runtime.settings import Settings
from runtime.telemetry.logs import log
from runtime.telemetry.metrics import Metrics
from runtime.telemetry.spans import SpanExport
from runtime.tenants.registry import Tenants
from runtime.transport.connection import Connection

_BACKLOG = 4096
# Longer than the idle time of the usual clients and load balancers, so that they close first and no request races.
_IDLE_CONNECTION_SECONDS = 620
_LAST_WORDS_SECONDS = 5


class _HttpServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would close the port on SIGTERM, and it has to stay open through the drain."""
        yield


async def serve(settings: Settings) -> int:
    """Returns the exit status."""
    _tune_process()
    admission = Admission(settings.max_concurrent_requests)
    try:
        state = ServerState(settings, Tenants(settings), admission, Metrics(lambda: admission.taken))
        state.spans = SpanExport.from_environment()
        listener, http = _listen(settings), _http_server(state)
    except StartupError as error:
        log.error("Can't start: %s", error)
        return 1
    except OSError as error:
        log.error("Can't serve on %s:%d: %s", settings.host, settings.port, error)
        return 1
    stop, stop_now = asyncio.Event(), asyncio.Event()
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # `nohup` ignores it.
    for number in signal.SIGTERM, signal.SIGINT, *hang_up:
        handler = functools.partial(_on_signal, number, stop, stop_now)
        asyncio.get_running_loop().add_signal_handler(number, handler)
    watching = asyncio.create_task(_watch_tenants(state))
    serving = asyncio.create_task(http.serve([listener]))
    url = _url(settings, listener)
    if not settings.disable_playground:
        log.info("The playground is at %s/, and opens while the model loads", url)
    running = asyncio.create_task(_run(state, url))
    await asyncio.wait([running, asyncio.create_task(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
    failed = running.done()
    await _drain(state, lambda: running.done() or stop_now.is_set())
    failed |= running.done() and state.loaded_service is not None  # A follower's schedulers end with rank 0's.
    running.cancel()
    watching.cancel()
    await _close(state)
    http.should_exit = True
    await asyncio.wait([serving], timeout=_LAST_WORDS_SECONDS)
    return int(failed)


def _on_signal(number: int, stop: asyncio.Event, stop_now: asyncio.Event) -> None:
    if stop.is_set() and number == signal.SIGINT:
        stop_now.set()
    stop.set()


async def _watch_tenants(state: ServerState) -> None:
    """With a file of tenants, SIGHUP has it read again, and doesn't stop the server."""

    def check_sockets() -> None:
        for open_socket in state.sockets:
            open_socket.check_key()

    if state.tenants.file:
        asked = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, asked.set)
        await state.tenants.watch(asked, check_sockets)


async def _run(state: ServerState, url: str) -> None:
    """Returns only when the server can't go on, having said why."""
    try:
        engine_running = await load(state)
        while not (state.ready or engine_running.done()):
            await asyncio.wait([engine_running], timeout=0.05)
        if state.ready:
            gc.freeze()  # Or each full collection would walk the vocabulary and all imports, and stall streams.
            _announce(state, url)
        await engine_running
    except (StartupError, UnsupportedModelError, EngineLostError) as error:
        log.error("%s: %s", "The engine is lost" if isinstance(error, EngineLostError) else "Can't start", error)
    except Exception:
        log.exception("The engine failed")


async def _drain(state: ServerState, must_stop: Callable[[], bool]) -> None:
    def is_busy() -> bool:
        return bool(state.open_requests or state.admission.taken)

    state.draining = True
    for open_socket in state.sockets:
        open_socket.drain()
    service = state.loaded_service
    if service is None:
        if state.loaded and not must_stop():
            log.info("Waiting for rank 0 to drain")
            await _wait_until(must_stop, state.settings.drain_seconds)
        return
    service.placement.stop_holding()
    if is_busy() and not must_stop():
        log.info("Draining %d requests; Ctrl-C again stops them now", state.admission.taken)
        await _wait_until(lambda: must_stop() or not is_busy(), state.settings.drain_seconds)
    service.fail_all(ApiError(503, "shutting_down", "the server shut down before the generation ended"))
    await _wait_until(lambda: not is_busy(), _LAST_WORDS_SECONDS)


async def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = monotonic() + seconds
    while not condition() and monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.05)


async def _close(state: ServerState) -> None:
    if state.loaded_backend:
        await state.loaded_backend.close()
    if state.engine:
        await state.engine.close()
    if state.spans:
        await asyncio.to_thread(state.spans.close, _LAST_WORDS_SECONDS)


def _tune_process() -> None:
    sys.setswitchinterval(0.001)  # How long a rendering thread may keep the streams waiting for the GIL.
    gc.set_threshold(20_000, 20, 20)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def _listen(settings: Settings) -> socket.socket:
    family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
    return socket.create_server(address, family=family, backlog=_BACKLOG, dualstack_ipv6=settings.host == "::")


def _http_server(state: ServerState) -> uvicorn.Server:
    settings = state.settings
    config = uvicorn.Config(
        create_app(state),
        http=Connection,
        ws="none",  # A route takes the connection over itself: see runtime/transport/websocket.py.
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        ssl_certfile=settings.ssl_certfile,
        ssl_keyfile=settings.ssl_keyfile,
        ssl_keyfile_password=settings.ssl_keyfile_password,
    )
    config.load()
    return _HttpServer(config)


def _url(settings: Settings, listener: socket.socket) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    authority = f"[{host}]" if ":" in host else host
    return f"{'https' if settings.ssl_certfile else 'http'}://{authority}:{listener.getsockname()[1]}"


def _announce(state: ServerState, url: str) -> None:
    if state.loaded_service is None:
        log.info("This node's schedulers are running; rank 0 serves the API")
        return
    _announce_cache(state.service.engine)
    key = ' -H "Authorization: Bearer $KEY"' if state.tenants.asks_for_key else ""
    body = """'{"messages": [{"role": "user", "content": "Hello!"}]}'"""
    example = f"curl {url}/v1/chat/completions{key} -H 'Content-Type: application/json' -d {body}"
    log.info("Serving %s at %s/v1. Try:\n  %s", state.service.name, url, example)
    if not state.settings.disable_playground:
        log.info("The playground is at %s/", url)


def _announce_cache(engine: Engine) -> None:
    scheduling = engine.scheduling
    if not scheduling.cache_tokens:
        log.info("The engine reports no prefix cache, so sessions don't wait for room in it")
        return
    where = f" on each of {engine.dp_ranks} ranks" if engine.dp_ranks > 1 else ""
    host = f", and {scheduling.cache_tokens:,} with the host tier" if scheduling.host_tokens else ""
    log.info("The cache holds %s tokens%s%s", f"{scheduling.device_tokens:,}", where, host)
