"""One connection, from its handshake to its close.

The session goes on reading while responses run, so that steers and interrupts reach them. When the server drains or
the connection grows too old, it takes no more creates, lets the running ones end, and closes.
"""

import asyncio
from dataclasses import replace
from typing import Any

from fastapi import Request, Response
from websockets.frames import CloseCode

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime import limits
from runtime.api.body import parse_object, validate
from runtime.api.responses.items import MessageItem
from runtime.api.responses.socket.lane import Lane, LaneContext
from runtime.api.responses.socket.memory import Memory
from runtime.api.responses.socket.messages import ClientMessage, LaneName, LaneSink, SteerRequest
from runtime.api.responses.socket.response import SocketResponse, control_error, refuse_steer
from runtime.api.state import ServerState
from runtime.errors import ApiError, as_api_error, shutting_down
from runtime.generation.workers import in_worker_unless_small
from runtime.responses.events import Events
from runtime.transport.exchange import AlreadySent, Exchange
from runtime.transport.websocket import WebSocket

_NOT_HERE = "no response with that id is running on this connection, or is the latest of a lane"
_INTERRUPT_MODE = "discard_partial_items"


async def serve_socket(request: Request) -> Response:
    state, exchange = ServerState.of(request), Exchange.of(request)
    state.check_can_serve()
    with state.socket_admission.place(replace(exchange.caller.tenant, max_concurrent_requests=None)):
        websocket = WebSocket(exchange)
        websocket.accept(request)
        session = SocketSession(state, exchange, websocket)
        state.sockets.add(session)
        state.metrics.open_websockets += 1
        try:
            await session.run()
        finally:
            state.sockets.remove(session)
            state.metrics.open_websockets -= 1
    return AlreadySent()


class SocketSession:
    def __init__(self, state: ServerState, exchange: Exchange, websocket: WebSocket) -> None:
        self._capacity = state.settings.max_body_mb << 20
        """A limit in bytes, for each of: the histories in memory, the creates that wait, and all lanes' steers."""
        self._websocket = websocket
        self._ending: asyncio.Future[ApiError] = asyncio.get_running_loop().create_future()
        self._context = LaneContext(state, exchange, websocket, Memory(self._capacity), self._ending)
        self._sink = LaneSink(websocket, None)
        self._lanes: dict[LaneName, Lane] = {None: Lane(None, self._context)}

    async def run(self) -> None:
        reading = asyncio.create_task(self._read())
        expiry = asyncio.get_running_loop().call_later(limits.MAX_SOCKET_SECONDS, self._expire)
        try:
            ends: list[asyncio.Future[Any]] = [self._websocket.closed, self._ending]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            while tasks := [lane.task for lane in self._lanes.values() if lane.task]:
                await asyncio.wait(tasks)
            if self._ending.done():
                self._close(self._ending.result())
            await reading
        finally:
            expiry.cancel()
            reading.cancel()

    def drain(self) -> None:
        self._end(shutting_down())

    def check_key(self) -> None:
        exchange = self._context.exchange
        is_valid = True
        try:
            if (tenant := exchange.identify()).owner == exchange.caller.owner:
                exchange.caller.tenant = tenant  # Its limits may have changed.
                return
        except ApiError as error:
            is_valid = error.status != 401  # It may be a gateway's now, and lack its header.
        if is_valid and self._context.state.tenants.is_adopted(exchange.caller.owner):
            self._ask_to_reconnect("this connection is from before its API key was listed under a tenant")
            return
        self._sink.send_error(ApiError(401, "invalid_api_key", "this connection's API key has been revoked"))
        self._websocket.close(CloseCode.POLICY_VIOLATION, "invalid_api_key")

    def _expire(self) -> None:
        self._ask_to_reconnect(f"a connection lasts {limits.MAX_SOCKET_SECONDS // 60} minutes")

    def _ask_to_reconnect(self, reason: str) -> None:
        self._end(ApiError(400, "websocket_connection_limit_reached", f"{reason}; open a new one"))

    def _end(self, reason: ApiError) -> None:
        if not self._ending.done():
            self._ending.set_result(reason)

    def _close(self, reason: ApiError) -> None:
        self._context.memory.forget_all(str(reason))
        self._sink.send_error(reason)
        self._websocket.close(CloseCode.GOING_AWAY, reason.code)

    async def _read(self) -> None:
        while await self._handle_next_message():
            pass

    async def _handle_next_message(self) -> bool:
        """False once the socket is closed. No part of the message outlives this call, unless a lane has taken it."""
        data = await self._websocket.receive()
        if data is None:
            return False
        caller, allowance = self._context.new_request()
        caller.request_bytes = len(data)

        def parse() -> Json:
            allowance.spend(data)
            return parse_object(data)

        sink = self._sink
        try:
            message = ClientMessage(await in_worker_unless_small(caller, parse), len(data), caller, allowance)
            match message.fields.get("type"):
                case "response.create":
                    lane_name = message.lane_name()
                    sink = LaneSink(self._websocket, lane_name)
                    self._create(message, lane_name)
                case "response.steer":
                    await self._steer(message)
                case "response.interrupt":
                    self._interrupt(message)
                case _:
                    known = "response.create, response.steer or response.interrupt"
                    raise InvalidRequestError(f"type: it has to be {known}", "type")
        except Exception as failure:
            error = as_api_error(failure)
            sink.send_error(error)
            self._context.account_for(caller, error)
            failure.__traceback__ = None  # Its frames refer to it, and that cycle would keep the whole message.
        return True

    def _create(self, message: ClientMessage, lane_name: LaneName) -> None:
        waiting = [create for lane in self._lanes.values() for create in lane.waiting]
        waiting_size = sum(create.size for create in waiting)
        if len(waiting) >= limits.MAX_SOCKET_WAITING or waiting_size + message.size > self._capacity:
            raise ApiError(429, "rate_limit_exceeded", "too many creates are waiting on this connection")
        if lane_name not in self._lanes:
            named_count = len(self._lanes) - 1
            if named_count >= limits.MAX_SOCKET_LANES:
                rule = f"stream_id: a connection has at most {limits.MAX_SOCKET_LANES} named lanes"
                raise InvalidRequestError(rule, "stream_id", "websocket_stream_limit_reached")
            self._lanes[lane_name] = Lane(lane_name, self._context)
        self._lanes[lane_name].submit(message)

    async def _steer(self, message: ClientMessage) -> None:
        def read() -> list[MessageItem]:
            return validate(message.fields, SteerRequest).to_items()

        target_id = message.fields.get("previous_response_id")
        try:
            items = await in_worker_unless_small(message.caller, read)
        except InvalidRequestError as error:
            refuse_steer(self._events_about(target_id), message, "invalid_input", str(error))
            error.__traceback__ = None
            return
        found = self._find(target_id)
        if found is None:
            refuse_steer(Events(self._sink), message, "response_not_found", _NOT_HERE)
            return
        lane, response = found
        if not response.can_be_steered:
            reason = "a warm-up, a compaction or a turn of a conversation can't be steered"
            refuse_steer(response.events, message, "steering_not_supported", reason)
        elif lane.has_gone_on_from(response):
            reason = "that response has ended, and its lane has begun another"
            refuse_steer(response.events, message, "response_already_completed", reason)
        elif not self._has_room_for_steer(message, response):
            refuse_steer(response.events, message, "too_many_pending_steers", "too much steering input is waiting")
        else:
            lane.steer(response, message, items)

    def _has_room_for_steer(self, message: ClientMessage, response: SocketResponse) -> bool:
        share = self._capacity // limits.MAX_SOCKET_LANES
        size = message.size + sum(steer.message.size for steer in response.steers)
        return len(response.steers) < limits.MAX_SOCKET_STEERS and size <= share

    def _interrupt(self, message: ClientMessage) -> None:
        response_id = message.fields.get("response_id")
        found = self._find(response_id)
        run = found[1].run if found else None
        if message.fields.get("mode") not in (None, _INTERRUPT_MODE):
            error = control_error("invalid_input", f"mode: it has to be {_INTERRUPT_MODE}")
        elif found is None:
            error = control_error("response_not_found", _NOT_HERE)
        elif run is None or not run.loop.is_active:
            error = control_error("response_not_active", "that response has ended")
        else:
            run.events.emit("response.interrupt.accepted", response_id=run.id)
            run.interrupt()
            run.events.flush()
            return
        events = self._events_about(response_id)
        events.emit("response.interrupt.failed", response_id=response_id, error=error)
        events.flush()

    def _find(self, response_id: object) -> tuple[Lane, SocketResponse] | None:
        for lane in self._lanes.values():
            if response := lane.find(response_id):
                return lane, response
        return None

    def _events_about(self, response_id: object) -> Events:
        """An event about a response goes on its lane, and is numbered among its events."""
        found = self._find(response_id)
        return found[1].events if found else Events(self._sink)
