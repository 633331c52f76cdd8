"""Harmony output as events: a state machine over token ids.

It is in a header, or in the body that `<|message|>` opens. The rules:

- `<|end|>`, `<|start|>` and the stop tokens close either. `<|start|>` and the role are optional and may repeat.
- A recipient that names a tool makes a call, on any channel. Otherwise `final`, and `commentary` with no
  recipient, are text, and everything else is reasoning.
- A header that is closed before `<|message|>` has its body after its fields.
- Output with no header is held to the end. It is the answer if there is no other, and otherwise reasoning.
- In a body, `<|channel|>` starts the next message only if a whole header follows. Other control tokens are dropped.
"""

from collections.abc import Sequence

from parsers.conversation import Conversation, Tool
from parsers.events import Arguments, CallClosed, CallOpened, Event, Reasoning, Text
from parsers.format import Channel, Parser
from parsers.harmony.header import Header, Recipients, is_well_formed, read_header
from parsers.harmony.syntax import Syntax
from parsers.tokens.vocabulary import Decoder, TokenIds, token_ids

_Delta = type[Reasoning] | type[Text] | type[Arguments]
_CHANNELS: dict[_Delta, Channel] = {Reasoning: "reasoning", Text: "text", Arguments: "call"}
_LONGEST_HEADER = 48


class HarmonyParser(Parser):
    def __init__(self, conversation: Conversation, syntax: Syntax) -> None:
        super().__init__()
        self._syntax = syntax
        self._recipients = Recipients(conversation.tools if conversation.callable_tools else ())
        self._decoder = Decoder(syntax.vocabulary)
        self._delta: _Delta | None = None
        """The kind of the open body's text; None in a header."""
        self._known_events: dict[int, Sequence[Event]] = {}
        """The short way through `feed`. It is empty unless a body is open with nothing held or half decoded."""
        self._held: list[int] = []
        """A header's tokens, or in a body those that may turn out to be one."""
        self._tool: Tool | None = None
        self._after_start = True
        self._headerless = ""
        self._answered = False
        self._transcript = token_ids()
        self._body_start = 0
        for token in syntax.opening(conversation):
            self.feed(token)

    def feed(self, token: int) -> Sequence[Event]:
        if events := self._known_events.get(token):
            self._transcript.append(token)
            return events
        delta, self._known_events = self._delta, {}
        if delta is None:
            return self._in_header(token)
        if self._held:
            return self._in_possible_header(token)
        text = self._decoder.feed(token)
        if text is None:
            return self._control_in_body(token)
        self._transcript.append(token)
        events = (delta(text),) if text else ()
        if text == self._syntax.vocabulary.whole_texts.get(token):
            self._known_events = self._syntax.plain_events[delta]
            self._known_events[token] = events
        return events

    def finish(self, cut_off: bool) -> Sequence[Event]:
        if self._delta is None:
            events = self._close_header(cut_off)
        else:
            events = self._release_held() + self._close_body(self._syntax.call, cut_off)
        if self._headerless:
            text, self._headerless = self._headerless, ""
            events += self._whole_message(Header("analysis" if self._answered else "final", [], text))
        return events

    def transcript(self) -> TokenIds | None:
        return self._transcript or None

    def _in_header(self, token: int) -> Sequence[Event]:
        syntax = self._syntax
        if token == syntax.message:
            return self._open_body(read_header(self._held, syntax, reached_message=True))
        if token in syntax.closers:
            events = self._close_header(cut_off=False)
            self._after_start = token == syntax.start
            return events
        if token in syntax.vocabulary.pieces or token in (syntax.channel, syntax.constrain):
            self._held.append(token)
        else:
            self.repairs.append("stray_token")
        return ()

    def _close_header(self, cut_off: bool) -> list[Event]:
        tokens, self._held = self._held, []
        header = read_header(tokens, self._syntax, reached_message=False)
        if cut_off and header.body.strip() in ("to", "json"):
            header.body = ""
        if header.channel or header.recipients or self._syntax.channel in tokens:
            if cut_off and not (header.channel and header.body.strip()):
                return []
            self.repairs.append("no_message_token")
            header.body = header.body.lstrip()
            return self._whole_message(header, cut_off)
        if header.body.strip():
            self.repairs.append("no_header" if self._after_start else "noise")
            vocabulary = self._syntax.vocabulary
            if self._after_start and self._transcript:
                self._headerless += header.body.lstrip()
            elif self._after_start:  # The prompt wrote this role, so a leading "assistant" is a word of the text.
                self._headerless += vocabulary.decode(token for token in tokens if token in vocabulary.pieces)
        return []

    def _whole_message(self, header: Header, cut_off: bool = False) -> list[Event]:
        events = self._open_body(header)
        for token in self._syntax.vocabulary.encode(header.body):
            events += self.feed(token)
        return events + self._close_body(self._syntax.call, cut_off)

    def _open_body(self, header: Header) -> list[Event]:
        written, self._held = self._held, []
        events: list[Event] = []
        if self._headerless:
            text, self._headerless = self._headerless, ""
            events += self._whole_message(Header("analysis", [], text))
        tool = self._tool = self._recipients.declared(header.recipients) or self._undeclared(header)
        if tool:
            events.append(opened := CallOpened(tool.name, tool.namespace, tool.raw))
            self._delta, repaired = Arguments, self._syntax.call_header(opened)
        elif header.channel == "final" or (header.channel == "commentary" and not header.recipients):
            self._delta, repaired = Text, self._syntax.channel_headers[header.channel]
        else:
            self._delta, repaired = Reasoning, self._syntax.channel_headers["analysis"]
        self._answered |= self._delta is not Reasoning
        self.channel = _CHANNELS[self._delta]
        self.in_preamble = header.channel == "commentary"
        self._transcribe_header(written, repaired)
        return events

    def _undeclared(self, header: Header) -> Tool | None:
        tool = self._recipients.undeclared(header.recipients)
        if tool:
            self.repairs.append("undeclared_tool")
        return tool

    def _transcribe_header(self, written: list[int], repaired: TokenIds) -> None:
        syntax, role = self._syntax, self._syntax.assistant[1:].tolist()
        has_role = written[: len(role)] == role
        fields = written[len(role) :] if has_role else written
        well_formed = is_well_formed(fields, syntax, self._tool)
        if written and not (well_formed and self._after_start and has_role == bool(self._transcript)):
            self.repairs.append("header")
        if self._transcript:
            self._transcript += syntax.assistant
        self._transcript += token_ids([*fields, syntax.message]) if well_formed else repaired
        self._body_start = len(self._transcript)

    def _control_in_body(self, token: int) -> Sequence[Event]:
        syntax = self._syntax
        if token in syntax.closers:
            events = self._close_body(syntax.call if token in syntax.stops else syntax.end, cut_off=False)
            self._after_start = token == syntax.start
            return events
        self.repairs.append("stray_token")
        if token == syntax.channel:
            self._held.append(token)
        return ()

    def _in_possible_header(self, token: int) -> Sequence[Event]:
        syntax = self._syntax
        if token == syntax.message:
            header = read_header(self._held, syntax, reached_message=True)
            if header.channel or header.recipients:
                return self._close_body(syntax.end, cut_off=False) + self._open_body(header)
        elif token not in syntax.closers and len(self._held) < _LONGEST_HEADER:
            self._held.append(token)
            return ()
        return [*self._release_held(), *self.feed(token)]

    def _release_held(self) -> list[Event]:
        held, self._held = self._held, []
        return [event for token in held if token in self._syntax.vocabulary.pieces for event in self.feed(token)]

    def _close_body(self, call_terminator: int, cut_off: bool) -> list[Event]:
        assert self._delta
        self._known_events = {}
        unfinished_character = self._decoder.flush()
        events: list[Event] = [self._delta(unfinished_character)] if unfinished_character else []
        if self._tool and not cut_off:
            spellings = map(self._syntax.vocabulary.spelling, self._transcript[self._body_start :])
            if not self._tool.raw and not any(map(bytes.strip, spellings)):
                events.append(Arguments("{}"))
            events.append(CallClosed())
        self._transcript.append(call_terminator if self._tool else self._syntax.end)
        self._delta, self._tool, self._after_start, self.channel = None, None, False, "framing"
        return events
