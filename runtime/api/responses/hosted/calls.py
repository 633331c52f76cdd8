"""The item and the events of each call that the server runs.

A call is opened and closed as the model writes it, and run once its generation has ended. Its item stays unfinished
until then. Each item holds all that the model wrote and read, whatever `include` says, so that a client which sends
it back restores the very same prompt.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from parsers.browsing import page_of
from parsers.conversation import Json
from runtime.api.responses.writer import ResponseWriter
from runtime.generation.output import WriteDelta, ignore_delta
from runtime.tools.outcome import Outcome, ToolError

_MAX_NOTE_CHARACTERS = 1000


class ServerCall(ABC):
    def __init__(self, writer: ResponseWriter, item_id: str) -> None:
        self._writer = writer
        self._item_id = item_id
        self._index = -1
        self._arguments = ""

    @abstractmethod
    def open(self) -> WriteDelta: ...

    @abstractmethod
    def close(self, arguments: str) -> None: ...

    @abstractmethod
    async def run(self) -> None: ...

    def abandon(self) -> None:
        """For a call that was cut off, or whose response ends before it does."""
        self._finish(status="incomplete")

    def discard(self) -> None:
        """For a call that an interrupt has cut off as the model wrote it."""
        if self._index >= 0:
            self._writer.drop_item()

    def _announce(self, kind: str, **fields: object) -> None:
        self._index = self._writer.hold_item({"type": kind, "id": self._item_id, "status": "in_progress"} | fields)
        self._emit(f"{kind}.in_progress")

    def _emit(self, name: str, **fields: object) -> None:
        self._writer.events.emit(f"response.{name}", item_id=self._item_id, output_index=self._index, **fields)

    def _delta_writer(self, name: str) -> WriteDelta:
        return self._writer.events.delta_writer(f"response.{name}", item_id=self._item_id, output_index=self._index)

    def _finish(self, **fields: object) -> None:
        self._writer.release_item(self._index, fields)


class McpCall(ServerCall):
    def __init__(
        self, writer: ResponseWriter, item_id: str, named: Json, call_tool: Callable[[Json], Awaitable[Outcome]]
    ) -> None:
        """`named` has the item's `server_label`, `name` and `approval_request_id`."""
        super().__init__(writer, item_id)
        self._named = named
        self._call_tool = call_tool

    def open(self) -> WriteDelta:
        self._announce("mcp_call", **self._named, arguments="", output=None, error=None)
        return self._delta_writer("mcp_call_arguments.delta")

    def close(self, arguments: str) -> None:
        self._arguments = self._writer.items[self._index]["arguments"] = arguments
        self._emit("mcp_call_arguments.done", arguments=arguments)

    async def run(self) -> None:
        arguments = json_object(self._arguments)
        outcome = _NOT_AN_OBJECT if arguments is None else await self._call_tool(arguments)
        status = "failed" if outcome.error else "completed"
        self._emit(f"mcp_call.{status}")
        self._finish(status=status, output=None if outcome.error else outcome.text, error=outcome.error)


class PythonCall(ServerCall):
    def __init__(
        self,
        writer: ResponseWriter,
        item_id: str,
        container_id: str,
        is_raw: bool,
        run_code: Callable[[str], Awaitable[Outcome]],
    ) -> None:
        """A raw call is the code itself. Any other has it in JSON, so its one delta comes when that is whole."""
        super().__init__(writer, item_id)
        self._container_id = container_id
        self._is_raw = is_raw
        self._run_code = run_code
        self._code: str | None = None

    def open(self) -> WriteDelta:
        self._announce("code_interpreter_call", container_id=self._container_id, code="", outputs=None)
        return self._delta_writer("code_interpreter_call_code.delta") if self._is_raw else ignore_delta

    def close(self, arguments: str) -> None:
        item = self._writer.items[self._index]
        self._code = arguments
        if not self._is_raw:
            given = json_object(arguments) or {}
            self._code = given["code"] if isinstance(given.get("code"), str) else None
            if self._code is None or len(given) > 1:
                item["arguments"] = arguments
            if self._code:
                self._emit("code_interpreter_call_code.delta", delta=self._code)
        item["code"] = self._code or ""
        self._emit("code_interpreter_call_code.done", code=item["code"])

    async def run(self) -> None:
        self._emit("code_interpreter_call.interpreting")
        self._writer.events.flush()
        outcome = _NO_CODE if self._code is None else await self._run_code(self._code)
        if not outcome.error:
            self._emit("code_interpreter_call.completed")
        outputs = [{"type": "logs", "logs": outcome.text}] if outcome.text else []
        self._finish(status="failed" if outcome.error else "completed", outputs=outputs)


class BrowserCall(ServerCall):
    def __init__(
        self, writer: ResponseWriter, item_id: str, name: str, browse: Callable[[Json], Awaitable[Outcome]]
    ) -> None:
        super().__init__(writer, item_id)
        self._name = name
        self._browse = browse

    def open(self) -> WriteDelta:
        """The item has to have its action from the start, so it waits for the arguments."""
        return ignore_delta

    def close(self, arguments: str) -> None:
        self._arguments = arguments
        self._announce("web_search_call", action=self._action(url=None), name=self._name, arguments=arguments)

    async def run(self) -> None:
        self._emit("web_search_call.searching")
        self._writer.events.flush()
        arguments = json_object(self._arguments)
        outcome = _NOT_AN_OBJECT if arguments is None else await self._browse(arguments)
        if not outcome.error:
            self._emit("web_search_call.completed")
        result = {"type": "text_result", "snippet": outcome.text}
        if page := page_of(outcome.text):
            result |= {"title": page.title, "url": page.url}
        status = "failed" if outcome.error else "completed"
        self._finish(status=status, action=self._action(result.get("url")), results=[result])

    def _action(self, url: str | None) -> Json:
        """Where a link leads is known only from the page that the browser shows."""
        arguments = json_object(self._arguments) or {}
        if self._name == "open":
            target = arguments.get("id")
            return {"type": "open_page", "url": url or (target if isinstance(target, str) else None)}
        if self._name == "find":
            return {"type": "find_in_page", "pattern": str(arguments.get("pattern", "")), "url": url or ""}
        query = str(arguments.get("query", ""))
        return {"type": "search", "query": query, "queries": [query]}


def json_object(text: str) -> Json | None:
    """A call's arguments, which a model may leave empty if none is required.

    Not orjson, which rounds long integers. What this takes beyond JSON is refused by writing it out again.
    """
    try:
        value = json.loads(text.strip() or "{}")
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def refusal(reason: str) -> Outcome:
    """For a call that is not run."""
    return ToolError(reason).to_outcome(_MAX_NOTE_CHARACTERS)


_NOT_AN_OBJECT = refusal("the arguments have to be a JSON object")
_NO_CODE = refusal('the arguments have to be a JSON object with the string "code"')
