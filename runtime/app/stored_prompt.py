"""Renders a stored response's prompt again, from the items that it read and the settings that it repeats."""

import datetime
import itertools
from collections.abc import Sequence
from dataclasses import replace

import orjson

from parsers.call_ids import read_stamp
from parsers.conversation import Json
from parsers.tokens.vocabulary import TokenIds
from runtime.allowance import Allowance
from runtime.api.body import validate
from runtime.api.responses.reading import read_request
from runtime.api.responses.request import ResponsesRequest
from runtime.api.state import ServerState
from runtime.generation.caller import Caller
from runtime.generation.workers import in_worker
from runtime.responses.run import HeldHistory
from runtime.store.entries import Entry

_PROMPT_SETTINGS = (
    "instructions",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "text",
    "reasoning",
    "truncation",
    "max_output_tokens",
)


async def render_stored(response_id: str, caller: Caller, allowance: Allowance, state: ServerState) -> TokenIds:
    """No item is looked up by its id: a client may have given that id to other items too."""
    store = state.backend.responses
    stored = await store.find(caller.owner, response_id)
    body, packed = await store.body(stored), await store.history(stored)
    caller.request_bytes += len(body)

    def unpack() -> tuple[ResponsesRequest, HeldHistory, datetime.date]:
        response = orjson.loads(body)
        history = packed.unpack()
        input_count = len(history.snapshot_entries) + stored.input_count
        given, output = history.entries[:input_count], history.entries[input_count:]
        read = HeldHistory([*given, *_before_first_reply(output)], size=packed.size)
        return _request_of(response), read, _date_of(response)

    request, history, date = await in_worker(caller, unpack)
    assignment = (await read_request(request, caller, allowance, state, history)).assignment
    conversation = replace(assignment.conversation(), date=date)
    return await state.service.render(caller, conversation, "input", assignment.truncation)


def _request_of(response: Json) -> ResponsesRequest:
    settings = {name: response.get(name) for name in _PROMPT_SETTINGS}
    answer_format = response["text"]["format"]
    if answer_format["type"] == "json_schema" and answer_format["schema"] is None:
        settings["text"] = None  # Under `--reasoning-events open-responses`, a response doesn't repeat its schema.
    # A warm-up is the one request that may have no input.
    return validate(settings | {"store": False, "generate": False}, ResponsesRequest)


def _before_first_reply(output: Sequence[Entry]) -> list[Entry]:
    """What the server added for the model to read: lists of tools, the results of approved calls and a summary."""

    def is_added(entry: Entry) -> bool:
        return entry.item["type"] in ("mcp_list_tools", "compaction") or bool(entry.item.get("approval_request_id"))

    added = list(itertools.takewhile(is_added, output))
    has_reply = len(added) < len(output)
    return [entry for entry in added if has_reply or entry.item["type"] != "compaction"]


def _date_of(response: Json) -> datetime.date:
    """A session keeps the date that it began with, and the ids of what the model wrote carry it."""
    for item in response["output"]:
        if stamp := read_stamp(item["id"]):
            return stamp.prompt_date
    return datetime.datetime.fromtimestamp(response["created_at"], datetime.UTC).date()
