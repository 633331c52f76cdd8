"""A response is a loop: it may take several generations, one after another.

What comes next is up to the `Course`, a coroutine that calls `Loop.generate` as often as it needs to. The loop owns
what those generations share. It adds up their usage, and a cancel or a failure reaches whichever one is running, or
the tool that runs between two. After that `generate` raises, which ends the course.

A loop can also be *stopped*, which is a cancel that the client can go on from. It then has a `stop_reason`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from runtime.errors import as_api_error
from runtime.generation.generation import Generation
from runtime.generation.job import Job
from runtime.generation.output import FinishReason, Listener, Output
from runtime.generation.plan import Plan
from runtime.generation.service import Service
from runtime.responses.trace import Trace

Course = Callable[["Loop"], Awaitable[object]]


class _BrokenOffError(Exception):
    """Unwinds a course whose loop has failed or been cancelled."""


class Loop(Job):
    def __init__(self, service: Service, trace: Trace | None = None) -> None:
        super().__init__()
        self.finish_reason: FinishReason | None = None
        """That of the last generation."""
        self.stop_reason: str | None = None
        self._reason_to_go_no_further: str | None = None
        self._service = service
        self._trace = trace
        self._generation: Generation | None = None
        self._work: asyncio.Task[None] | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self, course: Course) -> None:
        self._service.track(self)
        self._task = asyncio.create_task(self._follow(course))

    async def generate(self, plan: Plan, listener: Listener) -> Output:
        """Runs a plan that has one choice to its end."""
        if self._reason_to_go_no_further and self.accepted.done():
            self.stop(self._reason_to_go_no_further)
        self._check_unbroken()
        if self._trace:
            await self._trace.begin_generation(plan)
            self._check_unbroken()
        generation = self._generation = self._service.start(plan, listener)
        await asyncio.wait([generation.accepted, generation.ended], return_when=asyncio.FIRST_COMPLETED)
        if generation.accepted.done():
            self.accept()
            if self._trace:
                self._trace.note_prefill(generation.usage.cached_tokens)
        await generation.ended
        self._generation = None  # Its listener may refer to this loop.
        self.usage.add(generation.usage)
        if generation.error:
            self.fail(generation.error)
        self._check_unbroken()
        (output,) = generation.outputs
        self.finish_reason = output.finish_reason
        return output

    async def wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs work between two generations. If the loop is broken off, the work is cancelled and has wound up."""
        task = self._work = asyncio.create_task(work)
        if self.is_broken_off:
            task.cancel()
        await asyncio.wait([task])
        self._work = None
        if task.cancelled():
            raise _BrokenOffError
        task.result()

    def accept(self) -> None:
        """From here on a failure is reported in the stream, and not by a status."""
        if not self.accepted.done():
            self.accepted.set_result(None)

    async def prefill(self, plan: Plan) -> None:
        """Runs a plan only for its prompt to be cached. The one token that the engine has to draw is no output."""
        await self.generate(plan, Listener())
        self.usage.output_tokens = self.usage.reasoning_tokens = 0
        self.finish_reason = "stop"

    def stop(self, reason: str) -> None:
        """A listener may call this, so the generation is cancelled only when the engine's step has been read."""
        if self.is_active and not self.stop_reason:
            self.stop_reason = reason
            asyncio.get_running_loop().call_soon(self.cancel, reason)

    def stop_before_next_generation(self, reason: str) -> None:
        self._reason_to_go_no_further = reason

    def _check_unbroken(self) -> None:
        if self.is_broken_off or self.stop_reason:
            raise _BrokenOffError

    async def _follow(self, course: Course) -> None:
        try:
            await course(self)
        except _BrokenOffError:
            pass
        except Exception as error:
            self.fail(as_api_error(error))
        finally:
            self.ended.set_result(None)

    def _break_off(self, reason: str) -> None:
        if self._generation:
            self._generation.cancel(reason)
        if self._work:
            self._work.cancel()
