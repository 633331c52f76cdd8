"""A run of items as a conversation's messages.

Neighbouring items of the model's are one reply. One item holds both a call that the server ran and its result, and the
results of a reply have to follow all of its calls. So they wait until an item comes that belongs to no such reply.
"""

from collections.abc import Iterable, Mapping

import orjson

from parsers.conversation import (
    Assistant,
    Call,
    Content,
    Image,
    Instruction,
    Json,
    Message,
    Part,
    Speech,
    Thought,
    User,
    joined,
    qualify,
)
from parsers.format import Format
from runtime.api.fields import text_only
from runtime.api.responses import tool_items
from runtime.api.responses.item_ids import read_item_id
from runtime.api.responses.replaced import is_instruction
from runtime.prompting.pairing import unpaired_result
from runtime.prompting.recall import is_unchanged
from runtime.prompting.records import from_record
from runtime.store.entries import Entry


class MessageReader:
    def __init__(self, model_format: Format, approval_results: Mapping[str, str]) -> None:
        self._format = model_format
        self._approval_results = approval_results
        self._messages: list[Message] = []
        # Of the reply that is being read:
        self._parts: list[Part] = []
        self._records: list[Json] = []
        self._results: list[Message] = []
        self._last_id = ""

    def read(self, entries: Iterable[Entry], opens_history: bool) -> list[Message]:
        """The results are not yet paired with their calls. Tools that open a history are declared, not described."""
        for entry in entries:
            item = entry.item
            opens_history = opens_history and is_instruction(item)
            if self._results and not self._is_of_same_reply(item):
                self._end_reply()
            if not (opens_history and item["type"] == "additional_tools"):
                self._read_item(item, entry.record)
        self._end_reply()
        messages, self._messages = self._messages, []
        return messages

    def _read_item(self, item: Json, record: Json | None) -> None:
        kind = item["type"]
        if kind == "message" and item["role"] != "assistant":
            self._give(_given_message(item))
        elif kind in ("message", "reasoning", "function_call", "custom_tool_call"):
            self._add_to_reply(_parts(item), record)
            self._last_id = item.get("id") or ""
            if item.get("phase") == "final_answer" or item.get("status") == "incomplete":
                self._end_reply()
        elif kind in ("function_call_output", "custom_tool_call_output"):
            self._give(_output(item))
        elif kind in tool_items.HOSTED_CALLS:
            self._read_hosted_call(item, record)
        elif kind in tool_items.CLIENT_CALLS:
            self._add_to_reply([tool_items.client_call(item)], record)
        elif kind in tool_items.CLIENT_OUTPUTS:
            self._give(tool_items.client_result(item))
        elif kind == "agent_message":
            self._give(User([tool_items.agent_text(item)]))
        elif kind == "additional_tools":
            tools = orjson.dumps(item["tools"]).decode()
            self._give(Instruction("developer", f"These tools can be called from now on:\n{tools}"))

    def _read_hosted_call(self, item: Json, record: Json | None) -> None:
        if item["type"] == "mcp_call" and str(item.get("approval_request_id")) in self._approval_results:
            return  # Its request for approval has stood for it.
        if call_and_result := tool_items.hosted_call(item, self._format, self._approval_results):
            call, result = call_and_result
            self._add_to_reply([call], record)
            self._results.append(unpaired_result(call.id, [result]))

    def _is_of_same_reply(self, item: Json) -> bool:
        """An item's id tells whether it follows a call in its reply. If the client dropped that, a record tells."""
        _, position = read_item_id(item.get("id"))
        recorded_ids = [part["id"] for record in self._records for part in record.get("parts", ()) if "id" in part]
        return position > 0 or item.get("call_id") in recorded_ids

    def _give(self, message: Message) -> None:
        self._end_reply()
        self._messages.append(message)

    def _add_to_reply(self, parts: list[Part], record: Json | None) -> None:
        self._parts += parts
        if record:
            self._records = [*self._records[-1:], record]  # A reply has one when it is stored, and one in a seal.

    def _end_reply(self) -> None:
        if self._parts:
            self._messages.append(self._as_generated(Assistant(self._parts, id=self._last_id)))
            self._messages += self._results
            self._parts, self._results, self._last_id = [], [], ""
        self._records = []

    def _as_generated(self, sent: Assistant) -> Assistant:
        """The reply with its exact ids, if a record has them and the client has changed nothing."""
        for record in self._records:
            generated = from_record(record, self._format)
            if is_unchanged(sent, generated):
                generated.as_sent = sent
                return generated
        return sent


def _given_message(item: Json) -> Message:
    content = _content(item["content"])
    return User(content) if item["role"] == "user" else Instruction(item["role"], text_only(content, "input"))


def _output(item: Json) -> Message:
    if item.get("name"):
        heading = f"The tool {qualify(item['namespace'], item['name'])} reports:"
        return User(joined([heading, *_content(item["output"])]))
    return unpaired_result(item["call_id"], _content(item["output"]))


def _parts(item: Json) -> list[Part]:
    if item["type"] == "message":
        if len(item["content"]) == 1 and item["content"][0]["type"] == "output_text":  # Nearly all are so.
            return [Speech(item["content"][0]["text"])]
        reasoning = [part for part in item["content"] if part["type"] == "reasoning_text"]
        spoken = [part for part in item["content"] if part["type"] != "reasoning_text"]
        if not reasoning:
            return [Speech(_text(spoken))]
        thought = Thought(_text(reasoning))
        return [thought, Speech(_text(spoken))] if spoken else [thought]
    if item["type"] == "reasoning":
        text = _text(item.get("content") or []) or _text(item["summary"], separator="\n")
        return [Thought(text)] if text else []
    raw = item["type"] == "custom_tool_call"
    arguments = item["input"] if raw else item["arguments"]
    return [Call(item["call_id"], item["name"], arguments, item.get("namespace"), raw)]


def _text(parts: list[Json], separator: str = "") -> str:
    return text_only(_content(parts, separator), "input")


def _content(parts: str | list[Json], separator: str = "\n") -> Content:
    if isinstance(parts, str):
        return [parts]
    if len(parts) == 1 and "text" in parts[0]:
        return [parts[0]["text"]]
    return joined((part["text"] if "text" in part else Image(part["image_url"]) for part in parts), separator)
