"""One lane of a connection. Its creates run one after another, in a task that lives only while there are some.

Before each create the lane looks at its latest response. If that has steers and needs no results, and the next create
doesn't continue it, the lane first starts a successor of its own, with the same settings.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from parsers.errors import InvalidRequestError
from runtime import limits
from runtime.allowance import Allowance
from runtime.api.accounting import account_for
from runtime.api.body import validate
from runtime.api.responses.items import MessageItem
from runtime.api.responses.reading import ReadRequest, read_request
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.socket.memory import Memory
from runtime.api.responses.socket.messages import ClientMessage, LaneName, LaneSink
from runtime.api.responses.socket.response import SocketResponse
from runtime.api.responses.start import start_response
from runtime.api.state import ServerState
from runtime.errors import ApiError, as_api_error
from runtime.generation.caller import Caller
from runtime.generation.workers import in_worker_unless_small
from runtime.responses.run import HeldHistory, RunInput, size_of
from runtime.transport.exchange import Exchange, request_allowance
from runtime.transport.websocket import WebSocket


@dataclass
class LaneContext:
    """What the lanes of one connection have in common."""

    state: ServerState
    exchange: Exchange
    websocket: WebSocket
    memory: Memory
    ending: asyncio.Future[ApiError]
    """Done when the connection takes no more creates. Its result is what they are refused with."""
    running: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(limits.MAX_SOCKET_RESPONSES))

    def new_request(self) -> tuple[Caller, Allowance]:
        handshake = self.exchange.caller
        caller = Caller(handshake.tenant, handshake.traceparent, has_left=self.websocket.closed.done)
        caller.request_id, caller.named_session = handshake.request_id, handshake.named_session
        caller.span = self.state.begin_span(handshake.traceparent)
        return caller, request_allowance(self.state.settings)

    def account_for(self, caller: Caller, error: ApiError | None) -> None:
        if error:
            caller.log_refusal(error)
            self.state.metrics.refusals[error.code] += 1
        status = error.status if error else 200
        account_for(caller, "WS", "/v1/responses", "/v1/responses", status, self.state.metrics)


class Lane:
    def __init__(self, name: LaneName, context: LaneContext) -> None:
        self.waiting: deque[ClientMessage] = deque()
        self.task: asyncio.Task[None] | None = None
        self._name = name
        self._context = context
        self._sink = LaneSink(context.websocket, name)
        self._running: SocketResponse | None = None
        self._is_starting = False

    def submit(self, create: ClientMessage) -> None:
        self.waiting.append(create)
        self._wake()

    def find(self, response_id: object) -> SocketResponse | None:
        """The response that is running, or the latest that has ended."""
        responses = self._running, self._latest()
        return next((response for response in responses if response and response.id == response_id), None)

    def has_gone_on_from(self, response: SocketResponse) -> bool:
        return self._is_starting or self._running not in (None, response)

    def steer(self, response: SocketResponse, message: ClientMessage, items: Sequence[MessageItem]) -> None:
        steer = response.accept_steer(message, items)
        if response.run:
            response.run.loop.stop_after_item("steered")
        elif not response.required_input:
            self._wake()
        elif not self._is_continued_next(response):
            response.announce_pending([steer])

    def _latest(self) -> SocketResponse | None:
        return self._context.memory.latest_of(self._name)

    def _is_continued_next(self, response: SocketResponse) -> bool:
        return bool(self.waiting) and self.waiting[0].fields.get("previous_response_id") == response.id

    def _owed_a_successor(self) -> SocketResponse | None:
        latest = self._latest()
        if latest and latest.steers and not latest.required_input and not self._is_continued_next(latest):
            return latest
        return None

    def _wake(self) -> None:
        if self.task is None:
            self.task = asyncio.create_task(self._work())

    async def _work(self) -> None:
        try:
            while (self.waiting or self._owed_a_successor()) and not self._context.websocket.closed.done():
                async with self._context.running:
                    if steered := self._owed_a_successor():
                        await self._answer_steers(steered)
                    elif self.waiting:
                        await self._answer(self.waiting.popleft())
        finally:
            self.task = None

    async def _answer(self, create: ClientMessage) -> None:
        error = await self._try_to_respond(create, settings=None)
        if error:
            self._sink.send_error(error)
            self._forget_parent(create.fields.get("previous_response_id"), str(error))

    async def _answer_steers(self, steered: SocketResponse) -> None:
        settings = steered.settings.model_copy(update={"previous_response_id": steered.id})
        create = ClientMessage({}, steered.request_size, *self._context.new_request())
        error = await self._try_to_respond(create, settings)
        if error:
            steered.return_steers(str(error))

    async def _try_to_respond(self, create: ClientMessage, settings: ResponsesRequest | None) -> ApiError | None:
        """Returns why the create was refused, if it was. `settings` are given in the place of its fields."""
        error = None
        self._is_starting = True
        try:
            if self._context.ending.done():
                error = self._context.ending.result()
            else:
                with self._context.state.admitted(create.caller):
                    await self._respond(create, settings or await _read_create(create))
        except Exception as failure:
            error = as_api_error(failure)
            failure.__traceback__ = None  # Its frames refer to it, and that cycle would keep the whole request.
        self._is_starting = False
        self._running = None
        self._context.account_for(create.caller, error)
        return error

    async def _respond(self, create: ClientMessage, body: ResponsesRequest) -> None:
        context, caller = self._context, create.caller
        parent = context.memory.find(body.previous_response_id)
        own_parent = parent if parent is self._latest() else None
        if own_parent:
            body = own_parent.with_steers(body)
        held = parent.history if parent else None
        request = await _read_request(create, body, held, context.state)
        input_size = await in_worker_unless_small(caller, lambda: _size_of_input(request.input, held))

        run = await start_response(request, self._sink, context.state)
        if own_parent:
            own_parent.steers = []
        response = self._running = SocketResponse(run, body, create.size)
        self._is_starting = False
        self._sink.flush()
        await asyncio.wait([run.loop.ended, context.websocket.closed], return_when=asyncio.FIRST_COMPLETED)
        context.exchange.abandon(run.loop)
        await run.conclude()

        # Nothing is awaited from here on, so a client that has seen the last event finds the response in memory.
        if run.error:
            response.return_steers(f"the response failed: {run.error}")
            if not body.only_compacts:  # The history that it could not compact must stay within reach.
                self._forget_parent(body.previous_response_id, str(run.error))
            return
        response.end(run.held_history(request.input, input_size), run.response["output"])
        context.memory.keep(self._name, response)
        if response.required_input and not self._is_continued_next(response):
            response.announce_pending(response.steers)

    def _forget_parent(self, parent_id: object, reason: str) -> None:
        """The specification demands it of a continuation that fails. A fork from another lane leaves its parent."""
        latest = self._latest()
        if latest and latest.id == parent_id:
            self._context.memory.forget(self._name, reason)


async def _read_create(create: ClientMessage) -> ResponsesRequest:
    """The specification bans `stream` here, but Codex sends it."""
    fields = create.fields | {"stream": True}
    body = await in_worker_unless_small(create.caller, lambda: validate(fields, ResponsesRequest))
    create.fields.pop("input", None)  # Or the response would hold its input twice.
    if body.background:
        message = "background: a response on a WebSocket ends with its connection; use POST"
        raise InvalidRequestError(message, "background", "unsupported_parameter")
    return body


async def _read_request(
    create: ClientMessage, body: ResponsesRequest, held: HeldHistory | None, state: ServerState
) -> ReadRequest:
    try:
        return await read_request(body, create.caller, create.allowance, state, held)
    except ApiError as error:
        if (error.code, error.param) != ("not_found", "previous_response_id"):
            raise
        raise ApiError(400, "previous_response_not_found", str(error), error.param) from None


def _size_of_input(run_input: RunInput, held: HeldHistory | None) -> int:
    """Only the new items are measured, unless a compaction has shortened the rest."""
    if held and len(run_input.entries) == len(held.entries) + run_input.given_count:
        return held.size + size_of(run_input.entries[len(held.entries) :])
    return size_of(run_input.entries)
