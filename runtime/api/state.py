import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn, Protocol, cast

from fastapi import Request

from runtime.engine.base import Engine
from runtime.errors import ApiError, shutting_down
from runtime.generation.admission import Admission
from runtime.generation.caller import Caller
from runtime.generation.service import Service
from runtime.responses.backend import Backend
from runtime.settings import Settings
from runtime.telemetry.metrics import Metrics
from runtime.telemetry.spans import Span, SpanExport
from runtime.tenants.registry import Tenants
from runtime.transport.exchange import Exchange


class OpenSocket(Protocol):
    def drain(self) -> None:
        """Tells it to close once its responses have ended."""

    def check_key(self) -> None:
        """Tells it to close at once, if its key no longer stands for its tenant."""


@dataclass
class ServerState:
    """What the routes share. The port opens before the model has loaded, so some of it comes later."""

    settings: Settings
    tenants: Tenants
    admission: Admission
    metrics: Metrics
    spans: SpanExport | None = None
    engine: Engine | None = None
    loaded_service: Service | None = None
    loaded_backend: Backend | None = None
    loading_grammars: asyncio.Task[None] | None = None
    loaded: bool = False
    draining: bool = False
    open_requests: int = 0
    sockets: set[OpenSocket] = field(default_factory=set)
    socket_admission: Admission = field(init=False)

    def __post_init__(self) -> None:
        self.socket_admission = Admission(self.settings.max_concurrent_requests, "WebSockets")

    @staticmethod
    def of(request: Request) -> "ServerState":
        return cast(ServerState, request.app.state.descant)

    @property
    def ready(self) -> bool:
        if self.loading_grammars and not self.loading_grammars.done():
            return False
        return self.loaded and not self.draining and self.engine is not None and self.engine.ready

    @property
    def service(self) -> Service:
        return self.loaded_service or self._not_yet()

    @property
    def backend(self) -> Backend:
        return self.loaded_backend or self._not_yet()

    @contextlib.contextmanager
    def admitted(self, caller: Caller) -> Iterator[Service]:
        """Holds a place for a request that needs the engine."""
        self.check_can_serve()
        with self.admission.place(caller.tenant):
            yield self.service

    def begin_span(self, traceparent: str | None) -> Span | None:
        return self.spans.begin_request(traceparent) if self.spans else None

    def check_can_serve(self) -> None:
        service = self.service
        if self.draining:
            raise shutting_down()
        service.check_engine()

    def _not_yet(self) -> NoReturn:
        reason = "this node only runs schedulers; send requests to rank 0" if self.loaded else "the model is loading"
        raise ApiError(503, "engine_unavailable", reason)


def backend_and_owner(request: Request) -> tuple[Backend, str]:
    return ServerState.of(request).backend, Exchange.of(request).caller.owner
