"""One response, from its first write to the store to its last event.

`start` stores the response as running, announces it and starts its loop. `conclude` waits for the loop to end, commits
the output, and only then sends the last event. So a client that has seen that event can go on from the response at
once, on any replica.
"""

import asyncio
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from parsers.conversation import Json
from runtime.agent.loop import AgentLoop
from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.generation.choices.output import Usage
from runtime.prompting.prompts import OVERFLOW
from runtime.responses.events import EventLog, Events, last_event
from runtime.store.database import StoreUnavailableError
from runtime.store.entries import Entry
from runtime.store.event_batches import Batch, Event, EventInParts, pack
from runtime.store.history import Snapshot, StoredHistory
from runtime.store.responses import ConversationTurn, ResponseStore

# How long a finished response waits for the store to come back. A background one keeps no client waiting.
_COMMIT_PATIENCE_SECONDS = 2
_BACKGROUND_COMMIT_PATIENCE_SECONDS = 300
_COMMIT_RETRY_SECONDS = 0.5
_KEEP_ALIVES_PER_REMINDER = 6
"""A reminder repeats the whole response, with its tools, so it is rarer than a keep-alive."""


@dataclass(slots=True)
class RunInput:
    entries: Sequence[Entry]
    """All the items that the response reads."""
    stored: StoredHistory | None
    """`entries` in the form in which the store keeps them. None if the request has `store: false`."""
    given_count: int
    """How many of the last items came in this request."""


@dataclass(frozen=True, slots=True)
class HeldHistory:
    """A response's input and output, held in memory for the response that continues it."""

    entries: Sequence[Entry] = ()
    stored: StoredHistory | None = None
    """`entries` in the store's form, if the response was stored."""
    size: int = 0


def size_of(entries: Sequence[Entry]) -> int:
    return sum(len(entry.dumps()) for entry in entries)


class RunOutput(Protocol):
    items: list[Json]
    """The response's output so far."""

    def entries(self) -> list[Entry]:
        """`items` in the form in which the store keeps them."""

    def discard_partial_items(self, response_id: str) -> None:
        """From now on, an item that is cut off is left out of the output."""


class Run:
    def __init__(
        self, caller: Caller, settings: Json, loop: AgentLoop, events: Events, writer: RunOutput, store: ResponseStore
    ) -> None:
        """`settings` are the fields of the response that come from the request."""
        self.id = f"resp_{secrets.token_hex(16)}"
        self.owner = caller.owner
        self.loop = loop
        self.events = events
        self.response = _new_response(self.id) | settings
        self.log = events.sink if isinstance(events.sink, EventLog) else None
        self.error: ApiError | None = None
        self.concluded: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        caller.log_fields["response_id"] = self.id

        self._writer = writer
        self._store = store
        self._history: StoredHistory | None = None
        self._committed: StoredHistory | None = None
        self._snapshot: Snapshot | None = None
        self._given_count = 0
        self._stored_event_count = 0
        self._storing_events = asyncio.Lock()
        self._reminder: asyncio.TimerHandle | None = None

    async def start(self, run_input: RunInput, keep_alive_seconds: float) -> None:
        if run_input.stored:
            self._history = await self._store.begin(self.response, run_input.stored)
            self._snapshot = run_input.stored.snapshot
            self._given_count = run_input.given_count
        self.events.emit("response.created", response=self.response)
        self.events.emit("response.in_progress", response=self.response)
        self.loop.start()
        if self.events.sink:
            self._remind_in(_KEEP_ALIVES_PER_REMINDER * keep_alive_seconds)

    def interrupt(self) -> None:
        self._writer.discard_partial_items(self.id)
        self.loop.stop("interrupted")
        self.loop.cancel("interrupted")

    def held_history(self, run_input: RunInput, input_size: int) -> HeldHistory:
        """Only after `conclude`."""
        output = self._writer.entries()
        return HeldHistory([*run_input.entries, *output], self._committed, input_size + size_of(output))

    async def conclude(self) -> None:
        try:
            await self.loop.ended
            self.error = self.loop.error
            self.response |= {"output": self._writer.items, "usage": _usage(self.loop.usage)}
            self.response |= self._outcome()
            try:
                if self._history:
                    self.response = await self._commit(self._history)
            except StoreUnavailableError as error:
                self.error = error
                self.response |= self._outcome()
            if self.events.sink:
                self.events.sink.send(*self._last_event())
                self.events.next_number += 1  # On a WebSocket, news of a steer may follow.
                self.events.flush()
        finally:
            if self._reminder:
                self._reminder.cancel()
            self.concluded.set_result(None)

    async def store_events(self) -> None:
        """Stores the events so far, for a client that follows this response through another replica."""
        async with self._storing_events:
            if self.log and len(self.log.events) > self._stored_event_count and not self.loop.ended.done():
                batch = await self._pack_unstored(self.log.events)
                await self._store.add_events(self.id, batch)
                self._stored_event_count = batch.end_sequence

    def _remind_in(self, seconds: float) -> None:
        self._reminder = asyncio.get_running_loop().call_later(seconds, self._remind, seconds)

    def _remind(self, seconds: float) -> None:
        """For a response that waits for its turn, which it may do again after a tool call or a compaction.

        Codex gives up after five minutes without an event, and a keep-alive is none. A client may take the event for
        the whole response so far, so it is not sent while an item is half written.
        """
        if not self.loop.is_active:
            return
        items = self._writer.items
        if all(item.get("status") != "in_progress" for item in items):
            self.events.emit("response.in_progress", response=self.response | {"output": items})
            self.events.flush()
        self._remind_in(seconds)

    async def _pack_unstored(self, events: list[Event | EventInParts]) -> Batch:
        return await asyncio.to_thread(pack, self._stored_event_count, events[self._stored_event_count :])

    def _last_event(self) -> Event:
        return last_event(self.events.next_number, self.response)

    def _outcome(self) -> Json:
        if self.error:
            code = "invalid_prompt" if self.error.status == 400 else "server_error"
            if self.error.code in (OVERFLOW, "rate_limit_exceeded"):  # Codex recovers from these, by their codes.
                code = self.error.code
            failure = {"code": code, "message": str(self.error)}
            return {"status": "failed", "error": failure, "completed_at": None, "incomplete_details": None}
        if self.loop.stop_reason:
            return {"status": "incomplete", "incomplete_details": {"reason": self.loop.stop_reason}}
        if self.loop.cancelled:
            return {"status": "cancelled"}
        if self.loop.finish_reason == "length":
            return {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return {"status": "completed", "completed_at": int(time.time())}

    async def _commit(self, input_history: StoredHistory) -> Json:
        history = self._committed = input_history.extended(self._writer.entries())
        # A turn that failed or was cancelled stays out of its conversation, so that a retry doesn't repeat the input.
        # One that has called a tool joins it all the same, or the model would not know, and make the call again.
        joins = self.response["status"] in ("completed", "incomplete") or self.loop.has_called
        added_to_conversation = None
        if self._snapshot and self.response["conversation"] and joins:
            turn_start = len(input_history.chain) - self._given_count
            added_to_conversation = ConversationTurn(
                self._snapshot, [link.entry for link in history.chain[turn_start:]]
            )
        patience = _BACKGROUND_COMMIT_PATIENCE_SECONDS if self.log else _COMMIT_PATIENCE_SECONDS
        deadline = time.monotonic() + patience
        async with self._storing_events:
            events = None
            if self.log:
                events = await self._pack_unstored([*self.log.events, self._last_event()])
            while True:
                try:
                    return await self._store.end(self.response, history, events, added_to_conversation)
                except StoreUnavailableError:
                    if time.monotonic() > deadline:
                        raise
                    await asyncio.sleep(_COMMIT_RETRY_SECONDS)


def _new_response(response_id: str) -> Json:
    return {
        "id": response_id,
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "completed_at": None,
        "error": None,
        "incomplete_details": None,
        "usage": None,
        "output": [],
    }


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
    }
