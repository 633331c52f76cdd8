"""A request's `system` and `messages` as a conversation's messages.

Claude Code changes parts of its history from one request to the next. They are read so that the prompt still only
grows: its billing line is dropped, cache marks are never looked at, and a `system` message stays where it is.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

from parsers.conversation import Assistant, Call, Image, Instruction, Message, Part, Speech, Thought, User, joined
from runtime.api.fields import text_only
from runtime.api.messages.blocks import (
    Block,
    InputMessage,
    OtherBlock,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    as_blocks,
)
from runtime.api.messages.content import ContentReader, misplaced
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.tool_input import arguments_of
from runtime.api.messages.tools import Toolbox
from runtime.api.unsupported import unsupported
from runtime.generation.pairing import pair_results, unpaired_result
from runtime.generation.recall import is_unchanged

BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n*")
_REMINDER = "<system-reminder>"

PlacedBlocks = list[tuple[str, Block]]
"""Each with its place in the request, for error messages."""


class HistoryReader:
    def __init__(self, toolbox: Toolbox, signatures: Signatures, is_claude_code: bool) -> None:
        self._toolbox = toolbox
        self._signatures = signatures
        self._is_claude_code = is_claude_code
        self._messages: list[Message] = []
        self._result_places: dict[int, str] = {}

    def read(self, system: Sequence[str], messages: Sequence[InputMessage]) -> list[Message]:
        texts = [BILLING_LINE.sub("", text) for text in system]
        if any(texts):
            self._messages.append(Instruction("system", "\n".join(filter(None, texts))))
        turns = list(_turns(messages))
        last_spoken = max((index for index, (role, _) in enumerate(turns) if role != "system"), default=None)
        for index, (role, blocks) in enumerate(turns):
            if role == "assistant":
                self._messages.append(self._reply(blocks))
            elif role == "system":
                self._add_instruction(blocks)
            elif any(isinstance(block, ToolResultBlock) for _, block in blocks):
                self._add_results(blocks)
            else:
                self._add_question(blocks, is_last=index == last_spoken)
        return pair_results(self._messages, self._result_places.__getitem__)

    def _add_instruction(self, blocks: PlacedBlocks) -> None:
        reader = ContentReader(self._toolbox, is_question=False)
        texts = [text_only(joined(reader.parts(block, place)), place) for place, block in blocks]
        if any(texts):
            self._messages.append(Instruction("system", "\n".join(texts)))

    def _add_question(self, blocks: PlacedBlocks, is_last: bool) -> None:
        reader = ContentReader(self._toolbox, is_question=is_last)
        self._messages.append(User(joined(part for place, block in blocks for part in reader.parts(block, place))))

    def _add_results(self, blocks: PlacedBlocks) -> None:
        """Beside results, only the user's own words are a message. An agent's reminders and files join the last result.

        As a user's message, a reminder would make chat templates drop the reasoning of the loop so far.
        """
        reader = ContentReader(self._toolbox, is_question=False)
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

    def _reply(self, blocks: PlacedBlocks) -> Assistant:
        """What the client changed wins over what a signature holds."""
        parts: list[Part] = []
        signed_reply = None
        for place, block in blocks:
            if isinstance(block, ThinkingBlock):
                text = block.thinking
                if signed := self._signatures.open(block.signature or ""):
                    text = text or signed.text
                    signed_reply = signed.reply or signed_reply
                if text:
                    parts.append(Thought(text))
            elif isinstance(block, TextBlock):
                _add_speech(parts, block.text)
            elif isinstance(block, ToolUseBlock):
                parts.append(self._call(block))
            elif block.type == "compaction":  # Leaving it out would lose all that it stands for.
                raise unsupported(place, "a compaction block")
            elif not isinstance(block, OtherBlock):  # Those are redacted thinking and the work of Anthropic's tools.
                raise misplaced(block, place)
        sent = Assistant(parts or [Speech("")])
        return signed_reply if signed_reply and is_unchanged(sent, signed_reply) else sent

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
    """Each with its index, less the system messages that a later user message has cleared."""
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
