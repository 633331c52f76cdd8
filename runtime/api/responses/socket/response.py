"""A response as its connection knows it: while it runs, and afterwards for as long as it is its lane's latest.

A steer adds a user's words to a response that is under way. It is accepted at once, and then waits here for the
response's successor. That is the client's next create if the response ended in calls, and otherwise one that the lane
starts unasked. A steer that can't be given to a successor goes back to the client, so its words are never lost.
"""

import itertools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from parsers.conversation import Json
from runtime.api.responses.items import InputItem, MessageItem
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.socket.messages import ClientMessage
from runtime.responses.events import Events
from runtime.responses.run import HeldHistory, Run


@dataclass(frozen=True, slots=True)
class Steer:
    id: str
    message: ClientMessage
    items: Sequence[MessageItem]


class SocketResponse:
    def __init__(self, run: Run, body: ResponsesRequest, request_size: int) -> None:
        self.id = run.id
        self.events = run.events
        self.settings = body.model_copy(update={"input": None})
        self.can_be_steered = not (body.conversation_id or body.only_compacts or body.only_warms_up)
        self.steers: list[Steer] = []
        self.run: Run | None = run
        """None once the response has ended, which sets `history` and `required_input`."""
        self.history = HeldHistory()
        self.required_input: list[Json] = []
        """A stub for each result or approval that the client owes."""
        self.request_size = request_size

    @property
    def size(self) -> int:
        """About how many bytes it keeps, as JSON. The request stands for the settings."""
        return self.history.size + self.request_size + sum(steer.message.size for steer in self.steers)

    def end(self, history: HeldHistory, output: Sequence[Json]) -> None:
        self.run = None
        self.history = history
        self.required_input = [_result_stub(item) for item in output if _awaits_result(item)]

    def accept_steer(self, message: ClientMessage, items: Sequence[MessageItem]) -> Steer:
        steer = Steer(f"steer_{secrets.token_hex(16)}", message, items)
        self.steers.append(steer)
        self.events.emit("response.steer.accepted", steer=self._reference_to(steer))
        self.events.flush()
        return steer

    def announce_pending(self, steers: Sequence[Steer]) -> None:
        for steer in steers:
            self.events.emit(
                "response.steer.pending",
                steer=self._reference_to(steer),
                reason="waiting_for_required_input",
                required_input=self.required_input,
            )
        self.events.flush()

    def return_steers(self, reason: str) -> None:
        for steer in self.steers:
            refuse_steer(self.events, steer.message, "successor_creation_failed", reason, steer.id)
        self.steers = []

    def with_steers(self, successor: ResponsesRequest) -> ResponsesRequest:
        """Adds the steers to the successor's input: first, but for results, which have to follow their calls."""
        if not self.steers:
            return successor
        own = successor.input if isinstance(successor.input, list) else successor.items
        results = list(itertools.takewhile(_is_result, own))
        steering = [item for steer in self.steers for item in steer.items]
        return successor.model_copy(update={"input": [*results, *steering, *own[len(results) :]]})

    def _reference_to(self, steer: Steer) -> Json:
        return {"id": steer.id, "previous_response_id": self.id}


def refuse_steer(events: Events, message: ClientMessage, code: str, reason: str, steer_id: str | None = None) -> None:
    steer = {name: message.fields.get(name) for name in ("previous_response_id", "input")}
    if steer_id:
        steer["id"] = steer_id
    events.emit("response.steer.failed", steer=steer, error=control_error(code, reason))
    events.flush()


def control_error(code: str, reason: str) -> Json:
    """Why a steer or an interrupt failed."""
    return {"type": "invalid_request_error", "code": code, "message": reason}


def _awaits_result(item: Json) -> bool:
    if item["type"] == "mcp_approval_request":
        return True
    return "call_id" in item and item["type"].endswith("_call") and item.get("status") == "completed"


def _result_stub(call: Json) -> Json:
    if call["type"] == "mcp_approval_request":
        return {"type": "mcp_approval_response", "approval_request_id": call["id"]}
    stub = {"type": f"{call['type']}_output", "call_id": call["call_id"]}
    if call["type"] == "function_call":
        stub["name"] = call["name"]
    if call["type"] == "tool_search_call":
        stub["execution"] = call["execution"]
    return stub


def _is_result(item: InputItem) -> bool:
    return str(item.type).endswith("_output") or item.type == "mcp_approval_response"
