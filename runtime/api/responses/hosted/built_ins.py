"""The container and the browser session of one response. Each goes on from the one that its history used."""

import functools
import secrets
from collections.abc import Sequence
from dataclasses import replace

from parsers.conversation import Json
from runtime.api.responses.hosted.calls import BrowserCall, PythonCall
from runtime.api.responses.hosted.declared import CodeInterpreterTool
from runtime.api.responses.writer import ResponseWriter
from runtime.errors import not_found
from runtime.store.entries import Entry
from runtime.tools.outcome import Outcome
from runtime.tools.toolbox import Toolbox

_LOST_STATE = "[The variables and files of earlier calls have expired.]\n"


class Notebook:
    def __init__(
        self, tool: CodeInterpreterTool, history: Sequence[Entry], owner: str, writer: ResponseWriter, toolbox: Toolbox
    ) -> None:
        """A container that the request names has to exist. One from the history is replaced if it has expired."""
        self._owner = owner
        self._writer = writer
        self._toolbox = toolbox
        if isinstance(tool.container, str):
            if toolbox.has_lost_container(owner, tool.container):
                raise not_found("container", tool.container, "tools")
            earlier = tool.container
        else:
            earlier = _field_of(history[::-1], "code_interpreter_call", "container_id")
        self._has_state = bool(earlier)
        """Whether the model has reason to count on variables."""
        self._container_id = earlier or f"cntr_{secrets.token_hex(16)}"

    def call(self, item_id: str, is_raw: bool) -> PythonCall:
        return PythonCall(self._writer, item_id, self._container_id, is_raw, self._run)

    async def _run(self, code: str) -> Outcome:
        has_expired = self._has_state and self._toolbox.has_lost_container(self._owner, self._container_id)
        self._has_state = True
        outcome = await self._toolbox.run_python(self._owner, self._container_id, code)
        return replace(outcome, text=_LOST_STATE + outcome.text) if has_expired else outcome


class Browser:
    def __init__(self, history: Sequence[Entry], owner: str, writer: ResponseWriter, toolbox: Toolbox) -> None:
        self._owner = owner
        self._writer = writer
        self._toolbox = toolbox
        self._session_name = _field_of(history, "web_search_call", "id")
        """A session is named after its first call, so that later turns find it and its cursors."""

    def call(self, item_id: str, name: str) -> BrowserCall:
        self._session_name = self._session_name or item_id
        return BrowserCall(self._writer, item_id, name, functools.partial(self._browse, name))

    async def _browse(self, name: str, arguments: Json) -> Outcome:
        return await self._toolbox.browse(self._owner, self._session_name, name, arguments)


def _field_of(entries: Sequence[Entry], item_type: str, name: str) -> str:
    """From the first item of this type that has it."""
    values = (entry.item.get(name) for entry in entries if entry.item["type"] == item_type)
    return next((value for value in values if value and isinstance(value, str)), "")
