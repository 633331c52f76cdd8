"""The grammar of an answer in free text. It may be anything that the parser reads as text.

llguidance's lexer is greedy: of the terminals that could start at one place, only those that match the longest text
survive. So every way to write an answer has to start with the same text, or the one that reaches furthest would rule
out the others, and the answer could then end only as that one does.
"""

from parsers.calls.json_call import signs_of_json_calls
from parsers.conversation import Conversation
from parsers.grammar.blocks import Block, Pattern, Rule, TextMatching, TextWithout, either, sequence
from parsers.reading.shown import MENTION_END
from parsers.template.wire import Wire

BLANK = Pattern(r"[ \t\r\n]*")
_MENTION_START = Pattern(r"""[ `'"(*]""")
_CODE_START = Pattern(r"`([a-z]{0,20}\n {0,8})?")
_CODE_END = Pattern(r"(\n {0,8})?`")


class Prose:
    def __init__(self, conversation: Conversation, wire: Wire, has_bare_calls: bool, may_open_thought: bool) -> None:
        markers = wire.markers
        self._names = [tool.qualified_name for tool in conversation.callable_tools] if has_bare_calls else []

        # Where each part is a message, its header says what it is, and no tag inside can change that.
        syntaxes = wire.family.calls if conversation.known_tools and not wire.turn.between else ()
        tags = {syntax.announcement for syntax in syntaxes if syntax.announcement}
        tags |= {syntax.call_opening for syntax in syntaxes if markers.has_control(syntax.call_opening)}
        thought_opening = wire.thought.opening.strip()
        if may_open_thought and thought_opening and not markers.has_control(thought_opening):
            tags.add(thought_opening)
        spelled_tags = sorted(tag for tag in tags if not markers.has_control(tag))
        self._avoided = (*spelled_tags, *(markers.textlike_spellings if syntaxes else ()))

        # A model that wants to call and may not would write the tag anyway, and be forced to go on with a sentence.
        is_kept_from_calling = bool(conversation.known_tools and not conversation.callable_tools)
        self._before_mention = _MENTION_START if is_kept_from_calling else None

        turn = wire.turn
        framing = [*markers.marks] if turn.between else markers.tokens_in([*turn.answer, turn.ending, *turn.ignored])
        self._guarded_tags = [
            markers.block(tag)
            for tag in sorted(tags)
            if not set(markers.tokens_in([tag])).intersection(framing) and not tag.endswith('"')
        ]
        """Those that would start something. They are text only if a sentence goes on after them."""
        self._idle_tokens = markers.any_of(sorted(markers.marks.keys() - {*framing, *markers.tokens_in(tags)}))

    def block(self, must_speak: bool, then: Block | None = None, example: Block | None = None) -> Block:
        """`then` is what follows the text. If it starts with text too, the two have to be one terminal.

        `example` has the calls that may stand in Markdown code. They are held to their schemas, as it may never close.
        """
        any_text = TextWithout(self._avoided)
        after_idle, after_guarded, after_example = Rule(), Rule(), Rule()

        def going_on(text: Block) -> list[Block]:
            ways = [sequence(text, then)]
            ways += [sequence(text, self._before_mention, tag, after_guarded) for tag in self._guarded_tags]
            if example:
                ways.append(sequence(text, _CODE_START, example, after_example))
            return [*ways, sequence(text, self._idle_tokens, after_idle)] if self._idle_tokens else ways

        after_idle.block = either(*going_on(any_text))
        after_guarded.block = either(*going_on(sequence(Pattern(MENTION_END), any_text)))
        after_example.block = either(*going_on(sequence(_CODE_END, any_text)))

        ways = going_on(self._spoken())
        if example:
            ways.append(sequence(BLANK, _CODE_START, example, after_example))
        if self._names:
            ways.append(sequence(BLANK, "[", Rule(sequence(self._rest_of_list(), then))))
        if not must_speak:
            ways.append(sequence(BLANK, then))
        return either(*ways)

    def _spoken(self) -> Block:
        """Text with a visible character, which is not the bracket that a call without a tag would start with."""
        if not self._names:
            return TextMatching((rf"{BLANK.regex}[^ \t\r\n][\s\S]*",), self._avoided)
        plain = TextMatching((rf"{BLANK.regex}[^ \t\r\n\[{{][\s\S]*",), self._avoided)
        return either(plain, sequence(BLANK, "{", self._no_json_call()))

    def _no_json_call(self, *avoided: str) -> Block:
        signs = signs_of_json_calls(self._names)
        return either(*(TextWithout((*self._avoided, *avoided, *each)) for each in signs))

    def _rest_of_list(self) -> Block:
        """After a `[`, which is a terminal of its own here because it is one in a list of calls."""
        return self._no_json_call(*(f"{name}(" for name in self._names))
