import asyncio
from abc import ABC, abstractmethod

from runtime.errors import ApiError, client_left
from runtime.generation.choices.output import Usage


class Job(ABC):
    """Work that a client waits for: one generation, or a loop of them."""

    def __init__(self) -> None:
        event_loop = asyncio.get_running_loop()
        self.accepted: asyncio.Future[None] = event_loop.create_future()
        """Done when the engine has taken the first prompts. A stream waits for it, since a refusal needs a status."""
        self.ended: asyncio.Future[None] = event_loop.create_future()
        self.error: ApiError | None = None
        self.cancelled = False
        self.usage = Usage()
        """Whole once the job has ended."""

    @property
    def is_broken_off(self) -> bool:
        return self.cancelled or self.error is not None

    @property
    def is_active(self) -> bool:
        return not (self.ended.done() or self.is_broken_off)

    def fail(self, error: ApiError) -> None:
        """Does nothing if the job has ended, failed or been cancelled."""
        if self.ended.done() or self.is_broken_off:
            return
        # A traceback holds the frames that hold this job. That cycle would keep the prompt until a full collection.
        self.error = error.with_traceback(None)
        self._break_off(error.code)

    def cancel(self, reason: str) -> None:
        """Does nothing if the job has ended, failed or been cancelled. `reason` is a word for the log and metrics."""
        if self.ended.done() or self.is_broken_off:
            return
        self.cancelled = True
        self._break_off(reason)

    def raise_if_broken_off(self) -> None:
        if self.error:
            raise self.error
        if self.cancelled:
            raise client_left()

    @abstractmethod
    def _break_off(self, reason: str) -> None:
        """Stops the work. `ended` has to follow, at once or soon."""
