"""A model catalog for the Codex CLI, which describes the served model.

For a model that it doesn't know, Codex leaves out `apply_patch`, and takes the model to read images.
An entry has to bring its own instructions, which take the place of Codex's.
"""

from fastapi import APIRouter, Request, Response

from parsers.conversation import Json
from runtime.api.state import ServerState
from runtime.generation.service import Service
from runtime.transport.exchange import json_response

router = APIRouter()

_MOST_TOOL_OUTPUT_TOKENS = 10_000
_EFFORTS = {"low": "Brief reasoning", "medium": "Moderate reasoning", "high": "Long reasoning"}
_INSTRUCTIONS = """\
You are a coding agent in the Codex CLI, working in the user's project on their computer.

Carry the task through to its end before you answer. Read the code that matters before you change it, follow the \
project's conventions and any AGENTS.md, and keep each change to what the task needs. Check your work by running it or \
its tests. Don't undo changes that you didn't make, and don't commit or destroy anything unless you are asked to.

Run commands with `exec_command`. Edit files with `apply_patch`, whose input is a patch like this one:

*** Begin Patch
*** Add File: docs/new.txt
+Each line of a new file starts with a plus.
*** Update File: src/shapes.py
@@ def area(width, height):
     # An unchanged line starts with a space.
-    return width + height
+    return width * height
*** Delete File: old.txt
*** End Patch

Paths are relative to the working folder. Give about three unchanged lines around each change, exactly as the file has \
them. If a patch fails, read the file again before you retry.

End with a short answer that says what you did, how you checked it, and what is left."""


@router.get("/v1/codex/models")
async def codex_models(request: Request) -> Response:
    """The file that `model_catalog_json` names in Codex's configuration."""
    service = ServerState.of(request).service
    service.check_engine()  # The context's length comes from the engine.
    names = dict.fromkeys([*service.models.names, "default"])
    return json_response({"models": [_entry(name, service) for name in names]})


def _entry(name: str, service: Service) -> Json:
    context = service.engine.max_tokens
    return {
        "slug": name,
        "display_name": service.name,
        "description": "Served by Descant",
        "visibility": "list" if name == service.name else "hide",
        "priority": 0,
        "supported_in_api": True,
        "base_instructions": _INSTRUCTIONS,
        "context_window": context,
        "input_modalities": ["text", "image"] if service.format.takes_images else ["text"],
        "supported_reasoning_levels": [{"effort": effort, "description": text} for effort, text in _EFFORTS.items()],
        "default_reasoning_level": "medium",
        "support_verbosity": False,
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "experimental_supported_tools": [],
        "truncation_policy": {"mode": "tokens", "limit": min(_MOST_TOOL_OUTPUT_TOKENS, context // 8)},
    }
