"""Sorts the items of one generation for the writer: the model's words, and its calls by who has to run them."""

from collections.abc import Callable

from parsers.conversation import Assistant
from parsers.events import Citation
from runtime.agent.calls import CallRunner
from runtime.agent.writer import HostedCall, Writer
from runtime.generation.choices.output import Item, Listener, Output, WriteDelta, ignore_delta


class ReplySorter(Listener):
    def __init__(self, writer: Writer, runner: CallRunner, stop_if_wanted: Callable[[], bool]) -> None:
        self.flush = writer.flush  # type: ignore[method-assign]
        self.to_run: list[tuple[Item, HostedCall]] = []
        self.needs_client = False
        """Whether the client has to run or approve a call before the model can go on."""
        self._writer = writer
        self._runner = runner
        self._stop_if_wanted = stop_if_wanted
        self._has_stopped = False
        """The engine's step may hold items after the place where the output was stopped. They are left out."""
        self._passed_on: list[Item] = []
        self._open_call: HostedCall | None = None

    def message(self, output: Output) -> Assistant:
        """The reply as the client knows it. If an item was left out, the exact ids no longer fit, and are dropped."""
        if len(self._passed_on) == len(output.items):
            return output.to_message()
        return Assistant([item.to_part() for item in self._passed_on])

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        # An item is known to be whole only when the next one opens. Calls are let through, with their exact ids.
        if self._passed_on and not output.calls and self._stop_if_wanted():
            self._has_stopped = True
        if self._has_stopped:
            return ignore_delta
        call = self._open_call = self._runner.recognise(item)
        if call and not self._runner.calls_left:
            return ignore_delta
        self._passed_on.append(item)
        if call is None:
            self.needs_client |= item.call is not None
            return self._writer.open_item(output, item)
        self._runner.calls_left -= 1
        return ignore_delta if self._runner.needs_approval(call) else self._writer.open_call(call)

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        if not self._has_stopped:
            self._writer.cite(output, item, citation)

    def close_item(self, output: Output, item: Item) -> None:
        was_passed_on = bool(self._passed_on) and item is self._passed_on[-1]
        if not was_passed_on:
            return
        if self._open_call:
            self._close_call(self._open_call, item)
        else:
            self._writer.close_item(output, item)

    def finish_choice(self, output: Output) -> None:
        if not self._has_stopped:
            self._writer.finish_choice(output)

    def end_generation(self) -> None:
        self._writer.end_generation()

    def _close_call(self, call: HostedCall, item: Item) -> None:
        call.arguments = item.text
        call.is_guessed = item.is_guessed
        if self._runner.needs_approval(call):
            if item.complete and not call.is_guessed and call.parsed_arguments is not None:
                self.needs_client = True
                self._writer.ask_approval(call)
                return
            self._writer.open_call(call)(item.text)  # Nobody is asked about a call that can only fail.
        self.to_run.append((item, call))
        self._writer.close_call(call, item)
