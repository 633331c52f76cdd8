"""Harmony output as events: a state machine over token ids.

It is in a header, or in the body that `<|message|>` opens. A header's tokens are held until it ends, and a body's go
out as they come. The rules:

- `<|end|>`, `<|start|>` and the stop tokens close either. `<|start|>` and the role are optional and may repeat.
- A recipient that names a tool makes a call, on any channel. Otherwise `final`, and `commentary` for the user, are
  text, and everything else is reasoning.
- A header that is closed before `<|message|>` has its body after its fields.
- Output with no header is held to the end. It is the answer if there is no other, and otherwise reasoning.
- In a body, `<|channel|>` starts the next message only if a whole header follows.
- A control token is text in a call's JSON string and right after an opening quote. So is one that closes nothing, after
  a space or in a custom tool's input. Any other is dropped.

Along the way it builds the transcript: the same ids, with a well-formed header in place of each irregular one.
"""

from collections.abc import Sequence

from parsers.conversation import Conversation, Tool
from parsers.events import Arguments, CallClosed, CallOpened, Event, Reasoning, Text
from parsers.format import Channel, Parser
from parsers.harmony.header import Header, Recipients, is_well_formed, read_header
from parsers.harmony.syntax import Syntax
from parsers.reading.json_scanner import JsonScanner
from parsers.reading.shown import leads_to_mention, opening_quote
from parsers.tokens.vocabulary import Decoder, TokenIds, token_ids

_BodyKind = type[Reasoning] | type[Text] | type[Arguments]
_CHANNELS: dict[_BodyKind, Channel] = {Reasoning: "reasoning", Text: "text", Arguments: "call"}
_LONGEST_HEADER = 48


class HarmonyParser(Parser):
    def __init__(self, conversation: Conversation, syntax: Syntax) -> None:
        super().__init__()
        self._syntax = syntax
        self._is_constrained = conversation.is_constrained
        self._recipients = Recipients(conversation.known_tools if conversation.callable_tools else ())
        self._decoder = Decoder(syntax.vocabulary)
        self._body_kind: _BodyKind | None = None
        """The event that the open body's text goes out as. None in a header."""
        self._held: list[int] = []
        """A header's tokens, or in a body those that may turn out to be one."""
        self._tool: Tool | None = None
        """The tool that the open body calls."""
        self._after_start = True
        """Whether `<|start|>` began this message. The prompt wrote the first one."""
        self._headerless_text = ""
        self._has_answered = False
        self._transcript = token_ids()
        self._body_start = 0
        """Where the open body starts in the transcript."""
        self._scanner = JsonScanner()
        self._scanned = 0
        """How far into the transcript the scanner has read a call's body."""
        for token in syntax.opening(conversation):
            self.feed(token)

    def feed(self, token: int) -> Sequence[Event]:
        kind = self._body_kind
        if kind is None:
            return self._in_header(token)
        if self._held:
            return self._in_possible_header(token)
        text = self._decoder.feed(token)
        if text is None:
            return self._control_in_body(token)
        self._transcript.append(token)
        return (kind(text),) if text else ()

    def finish(self, cut_off: bool) -> Sequence[Event]:
        if self._body_kind is None:
            events = self._close_header(cut_off)
        else:
            events = self._release_held() + self._close_body(self._syntax.call, cut_off)
        return events + self._release_headerless("analysis" if self._has_answered else "final")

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
        """Ends a header that never reached `<|message|>`."""
        tokens = self._take_held()
        header = read_header(tokens, self._syntax, reached_message=False)
        if cut_off and header.body.strip() in ("to", "json"):  # The start of a field, not of the text.
            header.body = ""
        has_text = bool(header.body.strip())
        has_fields = header.channel or header.recipients or self._syntax.channel in tokens
        if not has_fields:
            if has_text:
                self._hold_headerless(header.body, tokens)
            return []
        if cut_off and not (header.channel and has_text):
            return []
        self.repairs.append("no_message_token")
        header.body = header.body.lstrip()
        return self._whole_message(header, cut_off)

    def _hold_headerless(self, text: str, tokens: list[int]) -> None:
        if not self._after_start:
            self.repairs.append("noise")
            return
        self.repairs.append("no_header")
        if self._transcript:
            self._headerless_text += text.lstrip()
        else:
            # The prompt wrote the first message's role, so a leading "assistant" is a word of the text.
            vocabulary = self._syntax.vocabulary
            self._headerless_text += vocabulary.decode(token for token in tokens if token in vocabulary.pieces)

    def _release_headerless(self, channel: str) -> list[Event]:
        text = self._headerless_text
        if not text:
            return []
        self._headerless_text = ""
        return self._whole_message(Header(channel, body=text))

    def _whole_message(self, header: Header, cut_off: bool = False) -> list[Event]:
        events = self._open_body(header)
        for token in self._syntax.vocabulary.encode(header.body):
            events += self.feed(token)
        return events + self._close_body(self._syntax.call, cut_off)

    def _open_body(self, header: Header) -> list[Event]:
        written = self._take_held()
        events = self._release_headerless("analysis")
        self._tool = self._called_tool(header)
        if self._tool:
            opened = CallOpened(self._tool.name, self._tool.namespace, self._tool.raw)
            events.append(opened)
            self._body_kind = Arguments
            regular = self._syntax.call_header(opened)
        elif header.channel and header.is_for_the_user:
            self._body_kind = Text
            regular = self._syntax.channel_headers[header.channel]
        else:
            self._body_kind = Reasoning
            regular = self._syntax.channel_headers["analysis"]
        if self._body_kind is not Reasoning:
            self._has_answered = True
        self.channel = _CHANNELS[self._body_kind]
        self.in_preamble = header.channel == "commentary"
        self._transcribe_header(written, regular)
        return events

    def _called_tool(self, header: Header) -> Tool | None:
        if tool := self._recipients.declared(header):
            if self._recipients.names_another(header, tool):
                self.repairs.append("two_recipients")
            return tool
        if tool := self._recipients.undeclared(header):
            self.repairs.append("undeclared_tool")
        return tool

    def _transcribe_header(self, written: list[int], regular: TokenIds) -> None:
        """Keeps the header as it was written if that is well formed, and otherwise puts `regular` in its place."""
        syntax = self._syntax
        role = syntax.assistant[1:].tolist()
        has_role = written[: len(role)] == role
        needs_role = bool(self._transcript)  # The prompt wrote the first message's role.
        fields = written[len(role) :] if has_role else written
        well_formed = is_well_formed(fields, syntax, self._tool)
        is_regular = well_formed and self._after_start and has_role == needs_role
        if written and not is_regular:
            self.repairs.append("header")
        if needs_role:
            self._transcript += syntax.assistant
        self._transcript += token_ids([*fields, syntax.message]) if well_formed else regular
        self._body_start = self._scanned = len(self._transcript)
        self._scanner = JsonScanner()

    def _control_in_body(self, token: int) -> Sequence[Event]:
        syntax = self._syntax
        if self._is_quoted(token):
            return self._as_text(token)
        if token in syntax.closers:
            call_terminator = syntax.call if token in syntax.stops else syntax.end
            events = self._close_body(call_terminator, cut_off=False)
            self._after_start = token == syntax.start
            return events
        if token == syntax.channel:
            self._held.append(token)
            return ()
        return self._idle_control(token)

    def _idle_control(self, token: int) -> Sequence[Event]:
        """One that opens and closes nothing."""
        is_in_input = self._tool is not None and self._tool.raw and len(self._transcript) > self._body_start
        if token in self._syntax.vocabulary.control_names and (is_in_input or leads_to_mention(self._end_of_body())):
            return self._as_text(token)
        self.repairs.append("stray_token")
        return ()

    def _as_text(self, token: int) -> Sequence[Event]:
        assert self._body_kind
        self._transcript.append(token)
        return (self._body_kind(self._decoder.flush() + self._syntax.vocabulary.control_names[token]),)

    def _end_of_body(self) -> str:
        start = max(self._body_start, len(self._transcript) - 2)
        return self._syntax.vocabulary.decode(self._transcript[start:])

    def _is_quoted(self, token: int) -> bool:
        """A message may well end with a quotation mark, so only a backtick makes text of a token that would end it."""
        syntax = self._syntax
        if self._is_constrained or token in syntax.stops or token not in syntax.vocabulary.control_names:
            return False
        if self._tool and not self._tool.raw:
            return self._is_in_json_string()
        quote = opening_quote(self._end_of_body())
        return quote == "`" if token in syntax.closers else bool(quote)

    def _is_in_json_string(self) -> bool:
        text = self._syntax.vocabulary.decode(self._transcript[self._scanned :])
        self._scanned = len(self._transcript)
        position: int | None = 0
        while position is not None:
            position = self._scanner.feed(text, position)
        return self._scanner.in_string

    def _in_possible_header(self, token: int) -> Sequence[Event]:
        """After a `<|channel|>` in a body, until it is clear whether the next message has begun."""
        syntax = self._syntax
        if token == syntax.message:
            header = read_header(self._held, syntax, reached_message=True)
            if header.channel or header.recipients:
                self.repairs.append("stray_token")
                return self._close_body(syntax.end, cut_off=False) + self._open_body(header)
        elif token not in syntax.closers and len(self._held) < _LONGEST_HEADER:
            self._held.append(token)
            return ()
        return [*self._release_held(), *self.feed(token)]

    def _take_held(self) -> list[int]:
        held = self._held
        self._held = []
        return held

    def _release_held(self) -> list[Event]:
        """What looked like a header was part of the body."""
        events: list[Event] = []
        for token in self._take_held():
            events += self.feed(token) if token in self._syntax.vocabulary.pieces else self._idle_control(token)
        return events

    def _close_body(self, call_terminator: int, cut_off: bool) -> list[Event]:
        """In the transcript, `call_terminator` ends a call, and `<|end|>` any other message."""
        assert self._body_kind
        events: list[Event] = []
        if unfinished_character := self._decoder.flush():
            events.append(self._body_kind(unfinished_character))
        if self._tool and not cut_off:
            if not self._tool.raw and self._body_is_blank():
                events.append(Arguments("{}"))
            events.append(CallClosed())
        self._transcript.append(call_terminator if self._tool else self._syntax.end)
        self._body_kind = None
        self._tool = None
        self._after_start = False
        self.channel = "framing"
        return events

    def _body_is_blank(self) -> bool:
        spelling = self._syntax.vocabulary.spelling
        return not any(spelling(token).strip() for token in self._transcript[self._body_start :])
