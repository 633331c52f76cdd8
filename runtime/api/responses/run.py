"""One response, from its first write to its last event, which goes out only after the commit."""

import asyncio
import secrets
import time
from typing import TYPE_CHECKING

from parsers.conversation import Json
from runtime.api.responses.events import EventLog, Events, last_frame
from runtime.api.responses.writer import ResponseWriter
from runtime.errors import ApiError
from runtime.generation.generation import Generation
from runtime.generation.output import Usage
from runtime.generation.plan import Plan
from runtime.generation.service import Service
from runtime.store.database import StoreUnavailableError
from runtime.store.event_batches import Batch, pack
from runtime.store.history import History

if TYPE_CHECKING:
    from runtime.api.responses.backend import Backend
    from runtime.api.responses.turn import Turn

# How long a finished response waits for the store to come back. Nobody is kept waiting for a background one.
_COMMIT_PATIENCE_SECONDS = {False: 2, True: 300}


class Run:
    generation: Generation

    def __init__(self, settings: Json, owner: str, events: Events, writer: ResponseWriter, backend: "Backend") -> None:
        """`settings` are the fields of the response that come from the request."""
        self.id = f"resp_{secrets.token_hex(16)}"
        self.owner = owner
        self.response: Json = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
        }
        self.response |= (
            dict.fromkeys(["completed_at", "error", "incomplete_details", "usage"]) | {"output": []} | settings
        )
        self.log = events.sink if isinstance(events.sink, EventLog) else None
        self.error: ApiError | None = None
        self.concluded: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._events, self._writer, self._backend = events, writer, backend
        self._history: History | None = None
        self._given_count = 0
        self._shared_frames = 0
        self._writing = asyncio.Lock()

    async def start(self, turn: "Turn", service: Service, plan: Plan) -> None:
        plan.caller.log_fields["response_id"] = self.id
        if turn.history:
            self._history = await self._backend.responses.begin(self.response, turn.history)
            self._given_count = turn.given_count
        self._events.emit("response.created", response=self.response)
        self._events.emit("response.in_progress", response=self.response)
        self.generation = service.start(plan, self._writer)
        if self.response["store"]:
            self._backend.running[self.id] = self

    async def conclude(self) -> None:
        """Waits for the generation to end."""
        try:
            await self.generation.ended
            self._writer.finish()
            self._events.flush()
            self.error, last_number = self.generation.error, self._events.next_number()
            self.response |= {"output": self._writer.items, "usage": _usage(self.generation.usage)} | self._outcome()
            try:
                if self._history:
                    self.response = await self._commit(self._history, last_number)
            except StoreUnavailableError as error:
                self.error = error
                self.response |= self._outcome()
            if self._events.sink:
                self._events.sink.write(last_frame(last_number, self.response))
                self._events.flush()
        finally:
            self._backend.running.pop(self.id, None)
            self.concluded.set_result(None)

    async def share_events(self) -> None:
        """Stores the events so far, for a client that follows this response through another replica."""
        async with self._writing:
            if self.log and len(self.log.frames) > self._shared_frames and not self.generation.ended.done():
                batch = await self._unshared_batch(self.log)
                await self._backend.responses.add_events(self.id, batch)
                self._shared_frames = batch.end_sequence

    async def _unshared_batch(self, log: EventLog, *more: bytes) -> Batch:
        return await asyncio.to_thread(pack, self._shared_frames, [*log.frames[self._shared_frames :], *more])

    def _outcome(self) -> Json:
        if self.error:
            code = "invalid_prompt" if self.error.status == 400 else "server_error"
            failure = {"code": code, "message": str(self.error)}
            return {"status": "failed", "error": failure, "completed_at": None, "incomplete_details": None}
        if self.generation.cancelled:
            return {"status": "cancelled"}
        if self.generation.outputs[0].finish_reason == "length":
            return {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return {"status": "completed", "completed_at": int(time.time())}

    async def _commit(self, read: History, last_number: int) -> Json:
        history = read.extended(self._writer.entries())
        # A turn that failed or was cancelled stays out of its conversation, so that a retry doesn't repeat the input.
        joins = self.response["conversation"] and self.response["status"] in ("completed", "incomplete")
        turn = [link.entry for link in history.chain[len(read.chain) - self._given_count :]] if joins else []
        deadline = time.monotonic() + _COMMIT_PATIENCE_SECONDS[self.response["background"]]
        async with self._writing:
            events = await self._unshared_batch(self.log, last_frame(last_number, self.response)) if self.log else None
            while True:
                try:
                    return await self._backend.responses.end(self.response, history, events, turn)
                except StoreUnavailableError:
                    if time.monotonic() > deadline:
                        raise
                    await asyncio.sleep(0.5)


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
    }
