"""Matches tool results with their calls, for every API.

Most prompts show no call ids, so the model takes the first result for the first call's. Clients send results in the
order in which they finished, and some repeat ids, or leave them empty. A history is therefore read in *rounds*: one or
more replies in a row, and the messages that follow them. In each round:

- A result answers the first open call with its id. If it names a tool, a call to that tool comes first.
- A result without an id answers the first call that is still open after that.
- Results are put in the order of their calls, and other messages keep their places.
- A call that has no result gets a note in its place, if a later call has one.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from parsers.conversation import Assistant, Call, Content, Message, Part, ToolResult
from parsers.errors import InvalidRequestError

NO_RESULT = "[No result has come for this call.]"


def unpaired_result(call_id: str | None, content: Content, tool_name: str | None = None) -> ToolResult:
    """A result as a client sent it, for `pair_results`."""
    return ToolResult(Call(call_id or "", tool_name or "", ""), content)


def pair_results(messages: Sequence[Message], place_of: Callable[[int], str]) -> list[Message]:
    """Afterwards each result has its call, and the calls of a round have distinct ids.

    `place_of` takes the index of a result that answers no call, and gives the request field to blame.
    """
    if (in_order := _paired_if_in_order(messages)) is not None:
        return in_order
    paired: list[Message] = []
    earlier_calls: dict[str, Call] = {}
    for start, first_input, end in _rounds(messages):
        if not any(map(_has_call_or_result, messages[start:end])):
            paired += messages[start:end]
            continue
        calls = _RoundCalls(start)
        paired += [calls.add(reply) for reply in messages[start:first_input] if isinstance(reply, Assistant)]
        inputs = messages[first_input:end]
        numbered = enumerate(inputs, first_input)
        results = {index: message for index, message in numbered if isinstance(message, ToolResult)}
        for index, result in calls.answer(results).items():
            call = calls.by_sent_id.get(result.call.id) or earlier_calls.get(result.call.id)
            if call is None:
                raise _unanswerable(result, place_of(index))
            calls.extra_results.append(ToolResult(call, result.content))
        paired += _in_places_of_results(inputs, calls.results())
        earlier_calls.update(calls.by_sent_id)
    return paired


def _paired_if_in_order(messages: Sequence[Message]) -> list[Message] | None:
    """Nearly every history has ids that are all distinct, and each reply's results straight after it, in order."""
    paired = list(messages)
    awaited: deque[Call] = deque()
    seen_ids = {""}
    for index, message in enumerate(messages):
        if isinstance(message, ToolResult):
            if not awaited or awaited[0].id != message.call.id:
                return None
            paired[index] = ToolResult(awaited.popleft(), message.content)
        elif awaited:
            return None
        elif isinstance(message, Assistant):
            for part in message.parts:
                if isinstance(part, Call):
                    if part.id in seen_ids:
                        return None
                    seen_ids.add(part.id)
                    awaited.append(part)
    return paired


class _RoundCalls:
    """The calls of one round, which are known by their position in it."""

    def __init__(self, start: int) -> None:
        self._start = start
        self._calls: list[Call] = []
        self._answers: dict[int, Content] = {}
        self._positions: defaultdict[tuple[str | None, str | None], deque[int]] = defaultdict(deque)
        """By the id as sent and the tool's name. None stands for any."""
        self.by_sent_id: dict[str, Call] = {}
        self.extra_results: list[ToolResult] = []
        """Second results for a call, and late ones for an earlier round. They follow the others."""

    def add(self, reply: Assistant) -> Assistant:
        """Returns the reply with an id of its own for each call."""
        if not reply.calls:
            return reply
        parts: list[Part] = [self._add_call(part) if isinstance(part, Call) else part for part in reply.parts]
        return replace(reply, parts=parts)

    def answer(self, results: dict[int, ToolResult]) -> dict[int, ToolResult]:
        """Returns the results for which no call is open."""
        left_over = {}
        with_ids_first = sorted(results, key=lambda index: not results[index].call.id)
        for index in with_ids_first:
            result = results[index]
            position = self._open_position(result.call.id or None, result.call.name)
            if position is None and result.call.id not in self.by_sent_id:
                position = self._open_position("", result.call.name)  # The client made up an id for the result only.
            if position is None:
                left_over[index] = result
            else:
                self._answers[position] = result.content
        return left_over

    def results(self) -> list[ToolResult]:
        count = max(self._answers, default=-1) + 1
        if self.extra_results:
            count = len(self._calls)
        in_order = [ToolResult(self._calls[at], self._answers.get(at, [NO_RESULT])) for at in range(count)]
        return in_order + self.extra_results

    def _add_call(self, sent: Call) -> Call:
        position = len(self._calls)
        call = sent
        if not sent.id or sent.id in self.by_sent_id:
            # It depends only on the call's place, so that the next request's prompt starts as this one does.
            call = replace(sent, id=f"call_{self._start}_{position}")
        self._calls.append(call)
        self.by_sent_id[sent.id] = call
        for key in (sent.id, sent.name), (sent.id, None), (None, sent.name), (None, None):
            self._positions[key].append(position)
        return call

    def _open_position(self, call_id: str | None, tool_name: str) -> int | None:
        for key in (call_id, tool_name), (call_id, None):
            positions = self._positions[key]
            while positions and positions[0] in self._answers:
                positions.popleft()
            if positions:
                return positions[0]
        return None


def _rounds(messages: Sequence[Message]) -> Iterator[tuple[int, int, int]]:
    """Where each round starts, where its replies end, and where it ends."""
    end = 0
    while end < len(messages):
        start = end
        while end < len(messages) and isinstance(messages[end], Assistant):
            end += 1
        first_input = end
        while end < len(messages) and not isinstance(messages[end], Assistant):
            end += 1
        yield start, first_input, end


def _has_call_or_result(message: Message) -> bool:
    if isinstance(message, Assistant):
        return bool(message.calls)
    return isinstance(message, ToolResult)


def _in_places_of_results(inputs: Sequence[Message], results: list[ToolResult]) -> list[Message]:
    """Notes make `results` the longer list, so the first place takes as many more as there are notes."""
    remaining = deque(results)
    places_left = sum(isinstance(message, ToolResult) for message in inputs)
    placed: list[Message] = []
    for message in inputs:
        if not isinstance(message, ToolResult):
            placed.append(message)
            continue
        places_left -= 1
        while len(remaining) > places_left:
            placed.append(remaining.popleft())
    return placed


def _unanswerable(result: ToolResult, place: str) -> InvalidRequestError:
    if result.call.id:
        return InvalidRequestError(f"{place}: no earlier tool call has the id {result.call.id[:200]!r}", place)
    return InvalidRequestError(f"{place}: a tool result has no call id, and no call is waiting for a result", place)
