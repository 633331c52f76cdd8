"""`shell`, `local_shell`, `apply_patch` and `tool_search`: functions to the model, whose calls the client runs.

Each kind of item keeps the call's arguments in one field, as an object. So the first three are strict: a grammar sees
to it that the arguments fit.
"""

from collections.abc import Sequence
from typing import Literal

import orjson

from parsers.conversation import Json, Tool
from runtime.api.body import Shape, read_if_valid
from runtime.api.tools import INTEGER, STRING, closed_object

CLIENT_TOOLS = {"shell": "sh", "local_shell": "lsh", "apply_patch": "apc", "tool_search": "tsc"}
"""The prefix of its items' ids, by each type of tool."""
_STRINGS = {"type": "array", "items": STRING}
_SHELL = "Runs shell commands on the user's machine, one after another, and returns each one's output and exit code."
_LOCAL_SHELL = 'Runs one program on the user\'s machine and returns its output. For a shell, use ["bash", "-lc", "…"].'
_APPLY_PATCH = (
    "Creates, updates or deletes one file on the user's machine.\n"
    "For create_file, diff is the whole content, with + before each line.\n"
    "For update_file, diff is one or more hunks. A hunk is the line @@ and then lines of the file, each after a space "
    "if it stays, a - if it goes or a + if it is new. Give about three lines that stay on each side of a change.\n"
    "For delete_file, leave diff out."
)
_TOOL_SEARCH = "Finds tools that are not loaded yet. You can call those that it returns like any other."


class Skill(Shape):
    name: str
    description: str
    path: str


class ShellEnvironment(Shape):
    type: str
    skills: list[Skill] | None = None


class ClientTool(Shape):
    type: str
    environment: ShellEnvironment | None = None
    execution: str | None = None
    description: str | None = None
    parameters: Json | None = None

    @property
    def runs_on_client(self) -> bool:
        if self.type == "tool_search":
            return self.execution == "client"
        return self.environment is None or self.environment.type == "local"

    def to_tool(self, deferred: Sequence[Tool], place: str) -> Tool:
        """`deferred` are the request's tools that a search has to load first."""
        tool = Tool(self.type, strict=True, kind=self.type, place=place)
        if self.type == "shell":
            tool.description = _SHELL + self._skills()
            tool.parameters = closed_object({"commands": _STRINGS}, timeout_ms=INTEGER, max_output_length=INTEGER)
        elif self.type == "local_shell":
            tool.description = _LOCAL_SHELL
            tool.parameters = closed_object({"command": _STRINGS}, working_directory=STRING, timeout_ms=INTEGER)
        elif self.type == "apply_patch":
            operations = {"type": "string", "enum": ["create_file", "update_file", "delete_file"]}
            tool.description = _APPLY_PATCH
            tool.parameters = closed_object({"type": operations, "path": STRING}, diff=STRING)
        else:
            tool.strict = False
            tool.description = (self.description or _TOOL_SEARCH) + _index(deferred)
            tool.parameters = self.parameters or closed_object({"query": STRING})
        return tool

    def echo(self) -> Json:
        return self.model_dump(exclude_none=True)

    def _skills(self) -> str:
        if not (self.environment and self.environment.skills):
            return ""
        lines = [f"\n- {skill.name} ({skill.path}): {skill.description}" for skill in self.environment.skills]
        return "\nThese skills are on it. Read a skill's SKILL.md before you use it:" + "".join(lines)


class _ShellAction(Shape):
    commands: list[str]
    timeout_ms: int | None = None
    max_output_length: int | None = None


class _ExecAction(Shape):
    command: list[str]
    working_directory: str | None = None
    timeout_ms: int | None = None


class _PatchOperation(Shape):
    type: Literal["create_file", "update_file", "delete_file"]
    path: str
    diff: str = ""


def call_fields(kind: str, arguments: str) -> Json | None:
    """The fields that a call's item has for these arguments, or None if they don't fit."""
    try:
        given = orjson.loads(arguments)
        fields = _fields(kind, given) if isinstance(given, dict) else None
        orjson.dumps([[[[fields]]]])  # It reads deeper nesting than it writes, and events add these levels.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    return fields


def _fields(kind: str, given: Json) -> Json | None:
    if kind == "shell" and (action := read_if_valid(_ShellAction, given)):
        return {"action": action.model_dump(), "environment": {"type": "local"}}
    if kind == "local_shell" and (command := read_if_valid(_ExecAction, given)):
        return {"action": {"type": "exec", "env": {}} | command.model_dump()}
    if kind == "apply_patch" and (operation := read_if_valid(_PatchOperation, given)):
        return {"operation": operation.model_dump(exclude={"diff"} if operation.type == "delete_file" else None)}
    if kind == "tool_search":
        return {"arguments": given, "execution": "client"}
    return None


def _index(deferred: Sequence[Tool]) -> str:
    """A namespace is named once, for all its tools."""
    descriptions = {
        tool.namespace or tool.name: tool.namespace_description if tool.namespace else tool.description
        for tool in deferred
    }
    lines = "".join(f"\n- {name}: {description}" for name, description in descriptions.items())
    return f"\nThese can be loaded:{lines}" if lines else ""
