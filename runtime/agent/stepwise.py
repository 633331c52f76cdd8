"""A job of several steps, each of which is a generation or some other work.

It owns what the steps share. It adds up their usage and holds them to one budget of tokens, and a cancel or a failure
reaches whichever step is running. After that `generate` and `wait_for` raise, which unwinds the subclass's `_run`.

It can also be *stopped*, which is a cancel that the client can go on from. It then has a `stop_reason`.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from runtime.agent.writer import Writer
from runtime.errors import as_api_error
from runtime.generation.choices.output import FinishReason, Listener, Output, Usage
from runtime.generation.generation import Generation
from runtime.generation.job import Job
from runtime.generation.plan import Plan
from runtime.generation.service import Service

T = TypeVar("T")


class _EndedEarlyError(Exception):
    """The job has failed, been cancelled or run out of tokens."""


class Iteration(NamedTuple):
    usage: Usage
    """It grows while the generation runs."""
    is_in_budget: bool


class StepwiseJob(Job):
    def __init__(self, service: Service, writer: Writer, max_tokens: int | None) -> None:
        super().__init__()
        self.tokens_left = max_tokens
        self.iterations: list[Iteration] = []
        self.finish_reason: FinishReason | None = None
        self.stop_reason: str | None = None
        self._wanted_stop: str | None = None
        self._service = service
        self._writer = writer
        self._step: Generation | asyncio.Task[Any] | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._service.track(self)
        self._task = asyncio.create_task(self._run_to_end())

    def stop(self, reason: str) -> None:
        """A listener may call this, so the generation is cancelled only when the engine's step has been read."""
        if self.is_active and not self.stop_reason:
            self.stop_reason = reason
            asyncio.get_running_loop().call_soon(self.cancel, reason)

    def stop_after_item(self, reason: str) -> None:
        """Stops at the next place where the output can end, unless there is no more to say."""
        self._wanted_stop = reason

    def stop_if_wanted(self) -> bool:
        if self._wanted_stop:
            self.stop(self._wanted_stop)
        return self._wanted_stop is not None

    def accept(self) -> None:
        """From here on a failure is reported in the stream, and not by a status."""
        if not self.accepted.done():
            self.accepted.set_result(None)

    async def generate(self, plan: Plan, listener: Listener, is_in_budget: bool = True) -> Output:
        """Runs a plan that has one choice to its end."""
        if is_in_budget:
            self._hold_to_budget(plan)
        if self.accepted.done():
            self.stop_if_wanted()
        self._check_unbroken()
        await self._writer.begin_generation(plan)
        self._check_unbroken()
        generation = self._step = self._service.start(plan, listener)
        self.iterations.append(Iteration(generation.usage, is_in_budget))
        await asyncio.wait([generation.accepted, generation.ended], return_when=asyncio.FIRST_COMPLETED)
        if generation.accepted.done():
            self.accept()
            self._writer.note_prefill(generation.usage)
        await generation.ended
        self._step = None  # Its listener may refer to this job.
        if is_in_budget:
            self._spend(generation.usage)
        if generation.error:
            self.fail(generation.error)
        self._check_unbroken()
        return generation.outputs[0]

    async def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """If the job is broken off, the work is cancelled, and this raises once it has wound up."""
        self._writer.flush()
        task = asyncio.create_task(work)
        self._step = task
        if self.is_broken_off:
            task.cancel()
        await asyncio.wait([task])
        self._step = None
        if task.cancelled():
            raise _EndedEarlyError
        return task.result()

    @abstractmethod
    async def _run(self) -> None: ...

    async def _run_to_end(self) -> None:
        try:
            await self._run()
        except _EndedEarlyError:
            pass
        except Exception as error:
            self.fail(as_api_error(error))
        finally:
            self.ended.set_result(None)

    def _hold_to_budget(self, plan: Plan) -> None:
        if self.tokens_left is None:
            return
        if self.tokens_left <= 0:
            self.finish_reason = "length"
            raise _EndedEarlyError
        (request,) = plan.prompts
        most = min(request.parameters.max_tokens or self.tokens_left, self.tokens_left)
        least = min(request.parameters.min_tokens or 0, most) or None
        request.parameters = replace(request.parameters, max_tokens=most, min_tokens=least)

    def _spend(self, usage: Usage) -> None:
        self.usage.add(usage)
        if self.tokens_left is not None:
            self.tokens_left -= usage.output_tokens

    def _check_unbroken(self) -> None:
        if self.is_broken_off or self.stop_reason:
            raise _EndedEarlyError

    def _break_off(self, reason: str) -> None:
        if self._step:
            self._step.cancel(reason)
