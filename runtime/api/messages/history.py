"""A request's `system` and `messages` as the history that the loop works on.

Claude Code changes parts of its history from one request to the next. They are read so that the prompt still only
grows: its billing line is dropped, cache marks are never looked at, and a `system` message stays where it is.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from parsers.browsing import page_of
from parsers.conversation import Assistant, Call, Image, Instruction, Message, Part, Speech, Thought, User, joined
from runtime.agent.calls import container_named_after
from runtime.agent.compacted import summary_message
from runtime.agent.history import UNFINISHED, History
from runtime.api.fields import text_only
from runtime.api.messages.blocks import (
    Block,
    CompactionBlock,
    HostedResultBlock,
    HostedUseBlock,
    InputMessage,
    McpListingBlock,
    OtherBlock,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    as_blocks,
)
from runtime.api.messages.content import ContentReader, misplaced
from runtime.api.messages.hosted_blocks import read_call, read_call_id, read_result
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.tool_input import arguments_of
from runtime.api.messages.tools import ToolCatalog
from runtime.prompting.pairing import pair_results, unpaired_result
from runtime.prompting.recall import is_unchanged

BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n*")
_REMINDER = "<system-reminder>"

PlacedBlocks = list[tuple[str, Block]]
"""Blocks, each with its place in the request, for error messages."""


class HistoryReader:
    def __init__(self, catalog: ToolCatalog, signatures: Signatures, is_claude_code: bool) -> None:
        self._catalog = catalog
        self._signatures = signatures
        self._is_claude_code = is_claude_code
        self._history = History([])
        self._messages: list[Message] = []
        self._result_places: dict[int, str] = {}

    def read(self, messages: Sequence[InputMessage]) -> History:
        turns = self._from_last_compaction(list(_turns(messages)))
        last_spoken = max((index for index, (role, _) in enumerate(turns) if role != "system"), default=None)
        for index, (role, blocks) in enumerate(turns):
            first = blocks[0][1] if len(blocks) == 1 else None
            if type(first) is TextBlock and role != "system":  # A short way for the plainest turns.
                self._messages.append(User([first.text]) if role == "user" else Assistant([Speech(first.text)]))
            elif role == "assistant":
                self._add_replies(blocks)
            elif role == "system":
                self._add_instruction(blocks)
            elif any(isinstance(block, ToolResultBlock) for _, block in blocks):
                self._add_results(blocks)
            else:
                self._add_question(blocks, is_last=index == last_spoken)
        self._history.messages = pair_results(self._messages, self._result_places.__getitem__)
        self._history.memory.loaded = self._catalog.loaded
        return self._history

    def _from_last_compaction(self, turns: list[tuple[str, PlacedBlocks]]) -> list[tuple[str, PlacedBlocks]]:
        """Starts the history with what the last compaction block stands for, and returns what follows that block."""
        for index in reversed(range(len(turns))):
            role, blocks = turns[index]
            for position in reversed(range(len(blocks))):
                place, block = blocks[position]
                if type(block) is CompactionBlock and block.content:
                    self._add_compaction(block, block.content, place)
                    rest = blocks[position + 1 :]
                    return [(role, rest), *turns[index + 1 :]] if rest else turns[index + 1 :]
        return turns

    def _add_compaction(self, block: CompactionBlock, summary: str, place: str) -> None:
        """The summary is the block's own, which the client may have edited."""
        if compacted := self._signatures.open_compaction(block.encrypted_content or "", f"{place}.encrypted_content"):
            self._messages += replace(compacted, summary=summary).messages()
            self._history.memory = compacted.memory
            self._catalog.declare(compacted.memory.added)
        else:
            self._messages.append(summary_message(summary))
        self._add_instruction([(f"{place}.tool_changes", change) for change in block.tool_changes or ()])

    def _add_instruction(self, blocks: PlacedBlocks) -> None:
        reader = ContentReader(self._catalog, is_question=False)
        texts = [text_only(joined(reader.parts(block, place)), place) for place, block in blocks]
        if any(texts):
            self._messages.append(Instruction("system", "\n".join(texts)))

    def _add_question(self, blocks: PlacedBlocks, is_last: bool) -> None:
        reader = ContentReader(self._catalog, is_question=is_last)
        self._messages.append(User(joined(part for place, block in blocks for part in reader.parts(block, place))))

    def _add_results(self, blocks: PlacedBlocks) -> None:
        """Beside results, only the user's own words are a message. An agent's reminders and files join the last result.

        As a user's message, a reminder would make chat templates drop the reasoning of the loop so far.
        """
        reader = ContentReader(self._catalog, is_question=False)
        results: list[tuple[str, list[str | Image]]] = []
        attached: list[str | Image] = []
        words: list[str] = []
        for place, block in blocks:
            if isinstance(block, ToolResultBlock):
                self._result_places[len(self._messages) + len(results)] = f"{place}.tool_use_id"
                results.append((block.tool_use_id, list(reader.result_parts(block, place))))
            elif isinstance(block, TextBlock) and not block.text.lstrip().startswith(_REMINDER):
                words.append(block.text)
            else:
                attached += reader.parts(block, place)
        _, last_parts = results[-1]
        last_parts += attached
        self._messages += [unpaired_result(call_id, joined(parts)) for call_id, parts in results]
        if any(words):
            self._messages.append(User(joined(words)))

    def _add_replies(self, blocks: PlacedBlocks) -> None:
        """One turn holds several replies if the server ran tools. Their results part them."""
        written: PlacedBlocks = []
        results: PlacedBlocks = []
        for placed in blocks:
            is_result = type(placed[1]) is HostedResultBlock
            if results and not is_result:
                self._add_reply(written, results)
                written, results = [], []
            if not is_result:
                written.append(placed)
            elif written:  # Otherwise it answers no call of this turn.
                results.append(placed)
        self._add_reply(written, results)

    def _add_reply(self, written: PlacedBlocks, results: PlacedBlocks) -> None:
        """Adds a reply, and then the result of each call that the server ran. An unfinished call gets a note."""
        self._messages.append(self._reply(written))
        by_id = {block.tool_use_id: block for _, block in results if isinstance(block, HostedResultBlock)}
        memory = self._history.memory
        for place, block in written:
            if not (type(block) is HostedUseBlock and read_call(block, self._signatures.model_format)):
                continue
            call_id = read_call_id(block.id)
            text = read_result(by_id[block.id], self._signatures) if block.id in by_id else UNFINISHED
            self._result_places[len(self._messages)] = place
            self._messages.append(unpaired_result(call_id, [text]))
            if block.type == "server_tool_use" and block.name == "code_execution":
                memory.container = memory.container or container_named_after(call_id)
            elif block.type == "server_tool_use":
                memory.browser_session = memory.browser_session or call_id
                memory.pages += filter(None, [page_of(text)])

    def _reply(self, blocks: PlacedBlocks) -> Assistant:
        """The reply from its signature, with the exact ids, unless the client has changed its blocks."""
        parts: list[Part] = []
        signed_reply = None
        reply_id = ""
        for place, block in blocks:
            if isinstance(block, ThinkingBlock):
                text = block.thinking
                if signed := self._signatures.open(block.signature or ""):
                    text = text or signed.text
                    signed_reply = signed.reply or signed_reply
                    reply_id = signed.reply_id
                if text:
                    parts.append(Thought(text))
            elif isinstance(block, TextBlock):
                _add_speech(parts, block.text)
            elif isinstance(block, ToolUseBlock):
                parts.append(self._call(block))
            elif isinstance(block, HostedUseBlock):
                parts += filter(None, [read_call(block, self._signatures.model_format)])
            elif isinstance(block, McpListingBlock):
                self._history.listings[block.mcp_server_name] = block.tools
            elif not isinstance(block, OtherBlock | CompactionBlock):  # Such as redacted thinking, or a failed summary.
                raise misplaced(block, place)
        sent = Assistant(parts or [Speech("")], id=reply_id)
        return replace(signed_reply, as_sent=sent) if signed_reply and is_unchanged(sent, signed_reply) else sent

    def _call(self, block: ToolUseBlock) -> Call:
        # Claude Code fills in defaults, converts types, trims lines and drops a needless `cd` in what it sends back.
        return Call(block.id, block.name, arguments_of(block.input or {}), is_tidied=self._is_claude_code)


def _turns(messages: Sequence[InputMessage]) -> Iterator[tuple[str, PlacedBlocks]]:
    """Neighbouring messages of one role are one turn."""
    for role, run in itertools.groupby(_shown(messages), lambda numbered: numbered[1].role):
        blocks: PlacedBlocks = []
        for index, message in run:
            for position, block in enumerate(as_blocks(message.content)):
                blocks.append((f"messages[{index}].content[{position}]", block))
        yield role, blocks


def _shown(messages: Sequence[InputMessage]) -> Iterator[tuple[int, InputMessage]]:
    """The messages with their indexes, less the system messages that a later user message has cleared."""
    last_user = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
    for index, message in enumerate(messages):
        is_cleared = message.role == "system" and message.clear_at == "next_user_message" and index < last_user
        if not is_cleared:
            yield index, message


def _add_speech(parts: list[Part], text: str) -> None:
    """Neighbouring text blocks are pieces of one text."""
    if not text:
        return
    if parts and isinstance(parts[-1], Speech):
        parts[-1].text += text
    else:
        parts.append(Speech(text))
