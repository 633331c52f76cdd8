"""`bash`, the text editor and `memory`. Claude knows them from its training, so a request gives only a type and a name.
The client runs them like any tool. Other models are shown functions with the same inputs.
"""

from parsers.conversation import Json, Tool
from runtime.api.tools import INTEGER, STRING, closed_object

_BASH = (
    "Runs a command in a bash shell on the user's machine, and returns its output. The shell keeps its state from one "
    "call to the next. Give restart alone, as true, for a new shell."
)
_FILE_COMMANDS = (
    "- view: shows a file with line numbers, or lists a directory. view_range is the first and the last line, from 1.\n"
    "- create: writes file_text to the file, in the place of all that it held.\n"
    "- str_replace: puts new_str in the place of old_str, which has to occur exactly once, white space included.\n"
)
_INSERT = "- insert: adds {field} after the line insert_line. 0 is the start of the file."
_EDITOR = "Views and edits files on the user's machine. The commands:\n"
_MEMORY = (
    "Your memory: files under /memories, which outlast this conversation. View that directory before you begin a task, "
    "and note your progress there as you work, since your context may be cleared at any time. The commands:\n"
)
_MORE_MEMORY = "\n- delete: removes a file or a directory.\n- rename: moves old_path to new_path."
_EDITORS_WITH_UNDO = ("text_editor_20241022", "text_editor_20250124")
_FILE_INPUTS: Json = {
    "view_range": {"type": "array", "items": INTEGER},
    "file_text": STRING,
    "old_str": STRING,
    "new_str": STRING,
    "insert_line": INTEGER,
}
FAMILIES = ("bash", "text_editor", "memory")


def client_tool(family: str, tool_type: str, name: str) -> Tool:
    if family == "bash":
        return Tool(name, _BASH, closed_object({}, command=STRING, restart={"type": "boolean"}))
    commands = ["view", "create", "str_replace", "insert"]
    # The editors before July 2025 take the inserted text as new_str.
    inserted = "new_str" if family == "text_editor" and tool_type < "text_editor_20250728" else "insert_text"
    description = _FILE_COMMANDS + _INSERT.format(field=inserted)
    inputs = _FILE_INPUTS | {inserted: STRING}
    if family == "memory":
        command = _one_of([*commands, "delete", "rename"])
        parameters = closed_object({"command": command}, path=STRING, **inputs, old_path=STRING, new_path=STRING)
        return Tool(name, _MEMORY + description + _MORE_MEMORY, parameters)
    if tool_type in _EDITORS_WITH_UNDO:
        commands.append("undo_edit")
        description += "\n- undo_edit: takes back the file's last change."
    return Tool(name, _EDITOR + description, closed_object({"command": _one_of(commands), "path": STRING}, **inputs))


def _one_of(words: list[str]) -> Json:
    return {"type": "string", "enum": words}
