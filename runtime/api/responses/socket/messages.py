"""What a client sends on a socket, and the sink through which a lane answers."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

import orjson
from pydantic import ConfigDict, Field

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.allowance import Allowance
from runtime.api.body import Shape
from runtime.api.conventions import openai_error
from runtime.api.responses.items import ContentPart, MessageItem
from runtime.errors import ApiError
from runtime.event_sink import FramedTemplate
from runtime.generation.caller import Caller
from runtime.limits import MAX_MESSAGES
from runtime.transport.connection import TOO_LARGE_TO_COPY
from runtime.transport.websocket import WebSocket

LaneName = str | None
"""A `stream_id`. The default lane has none."""

_LANE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,256}")


@dataclass(frozen=True, slots=True)
class ClientMessage:
    """Each is a request of its own, with its own limits and log line."""

    fields: Json
    size: int
    caller: Caller
    allowance: Allowance

    def lane_name(self) -> LaneName:
        name = self.fields.get("stream_id")
        if name is None or (isinstance(name, str) and _LANE_NAME.fullmatch(name)):
            return name
        rule = "stream_id: it has to be 1 to 256 letters, digits, '_', '-' or '.'"
        raise InvalidRequestError(rule, "stream_id", "invalid_stream_id")


class _SteeringMessage(Shape):
    model_config = ConfigDict(extra="forbid")

    type: Literal["message"] | None = None
    role: Literal["user"]
    content: str | list[ContentPart]


class SteerRequest(Shape):
    model_config = ConfigDict(extra="forbid")

    type: Literal["response.steer"]
    previous_response_id: str
    input: str | Annotated[list[_SteeringMessage], Field(min_length=1, max_length=MAX_MESSAGES)]

    def to_items(self) -> list[MessageItem]:
        contents = [self.input] if isinstance(self.input, str) else [message.content for message in self.input]
        items = [MessageItem(role="user", content=content) for content in contents]
        for index, item in enumerate(items):
            item.normalised(f"input[{index}]")  # It raises what a create would.
        return items


class LaneSink:
    """Each event is one message. Those of a named lane repeat its name."""

    def __init__(self, websocket: WebSocket, lane: LaneName) -> None:
        self.flush = websocket.flush
        self._send = websocket.send
        self._send_in_parts = websocket.send_in_parts
        self._ending = b',"stream_id":%b}' % orjson.dumps(lane) if lane else None

    def send(self, name: str, data: bytes) -> None:
        if len(data) >= TOO_LARGE_TO_COPY:
            self.send_in_parts(name, [data])
        elif self._ending:
            self._send(data[:-1] + self._ending)
        else:
            self._send(data)

    def send_in_parts(self, name: str, parts: list[bytes]) -> None:
        without_brace = memoryview(parts[-1])[:-1]
        self._send_in_parts([*parts[:-1], without_brace, self._ending or b"}"])

    def frame_template(self, name: str, template: bytes) -> FramedTemplate:
        """A lane's name has no `%`, so it needs no escaping here."""
        return FramedTemplate(template[:-1] + (self._ending or b"}"), self._send)

    def send_error(self, error: ApiError) -> None:
        """The event has the status that the error would have over HTTP."""
        self.send("error", orjson.dumps({"type": "error", "status": error.status} | openai_error(error)))
        self.flush()
