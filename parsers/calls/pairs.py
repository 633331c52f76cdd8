"""Reads arguments that are tagged pairs, such as `<parameter name="city">Münster</parameter>`.

Nothing in a value is escaped, so the hard part is to tell where it ends. It may quote these very tags, and the model
may have left out or misspelt its closing one. The rules:

- A closing tag ends a value if another pair or the end of the call follows it.
- So does a misspelt one. With none at all, the end of the call does, and so does the pair of a parameter still due.
- Those two cases are in doubt. So is a closing tag before a pair that is not due, or after the value has opened a pair
  of its own. The reader then waits for the rest of the output. If more closes there than opens, the value goes on.
- A call is abandoned if a value has no end at all, or if it may have taken in an argument that lacked its opening tag.

Under a grammar there is no doubt. A value ends where the grammar says that it does.
"""

import functools
import re
from typing import Literal, NamedTuple

from parsers.calls.body import CallSite, read_slots, resembles
from parsers.calls.expected import Expected
from parsers.calls.json_call import read_arguments
from parsers.calls.pair_form import PairForm
from parsers.calls.raw_values import NO_STRING, STRING_ONLY, ArgumentStream, RawValue, close_arguments, expected_of
from parsers.reading.cursor import END, MARKS, Phrase, Reading, discard, has_mark, is_mark
from parsers.reading.markers import Markers, split_form

_Closing = Literal["proper", "misspelt", "cut short", "missing"]
_BETWEEN_PAIRS = re.compile(r"[ \t\r\n,;>]*")
_OPENING_TAG = re.compile(r"(?:<(?!/)[^<>\n]{0,160}>?)?")
_CLOSING_TAG = re.compile(rf"[{MARKS}]|(?:</?[{MARKS}]?[\w =/:.-]{{0,60}}>?)?")
_START_OF_TAG = re.compile(r"\n?</?([\w:]{0,40})")
_BARE_KEY = re.compile(rf"[^\s<>{MARKS}]{{0,128}}")
_ATTRIBUTE_VALUE = re.compile(r"(?<![\w.-])[\w.-]+(?![\w.-]| *=)")
_STATED_TYPE = re.compile(r"string *= *[\"']?(true|false)")


class _Pair(NamedTuple):
    """What a pair's opening says."""

    key: str
    type_word: str | None = None
    is_proper: bool = True
    closing: str = ""
    """A closing tag of its own that the value may have: `</city>` for `<city>`."""


class _Tags:
    """A syntax's tags, as they reach the parser of one vocabulary."""

    def __init__(self, syntax: PairForm, markers: Markers, head: str, endings: tuple[Phrase, ...]) -> None:
        start, slots = split_form(syntax.opening)
        self.pair_start = markers.phrase(start)
        self.after_key = markers.phrase(slots[0][1])
        self.gap_after_key = "\n" * ("\n" in slots[0][1])
        self.stem = re.split(r'(?<=\w)[ ="]', markers.marked(start))[0]
        """What any spelling of a pair's opening starts with."""
        self.closing = markers.phrase(syntax.closing)
        self.value_start = self.after_key[-1] if is_mark(self.after_key[-1]) else self.stem
        self.values = re.compile(f"(?P<closing>{_regex(self.closing)})|{re.escape(self.value_start)}")
        """The start and the end of a value."""
        self.is_framed = syntax.closing.startswith("\n")
        """Whether a line break before the closing tag belongs to it, and not to the value."""
        tags = self.pair_start, self.closing, *endings
        self._initials = {END, *(tag[0][0] for tag in tags)}
        self.stops = "<" * (self.closing[0][0] == "<") + "\n" * ("\n" in syntax.closing)
        """Wherever a value may end, it has a mark or one of these characters."""
        self._names = tuple(re.findall(r"[\w:]{4,}", "".join(word for tag in tags for word in tag)))

        closing = markers.marked(syntax.closing).strip("\n")
        followers = syntax.followers(markers)
        leads = ("\n", "") if self.is_framed else ("",)
        self.exact_endings = tuple((lead + closing + follower,) for lead in leads for follower in followers)
        self.exact_closings = tuple((lead + closing,) for lead in leads)

        head_start, head_slots = split_form(head)
        call_start = _regex(markers.phrase(head_start))
        call_start += "".join(r"[\w.:/-]{1,128}\s{0,16}" + _regex(markers.phrase(rest)) for _, rest in head_slots)
        call_end = f"{_regex(self.closing)}(?:{_regex(endings[0])}|{END})"
        self.calls = re.compile(f"(?P<closing>{call_end})|{call_start}{re.escape(self.stem)}")
        """The start and the end of a call that has arguments."""

    def plain_length(self, text: str, key: str) -> int | None:
        """How much of a text that starts at one of the `stops` is surely no ending. None if more text has to tell.

        Source code is full of line breaks and tags, and this spares nearly all of them a closer look.
        """
        if text[0] == "\n" and text[1:2] not in self._initials:
            return 1 if text[1:] else None
        tag = _START_OF_TAG.match(text)
        if tag is None:
            return 0
        if tag.end() == len(text):
            return None
        is_suspect = is_mark(text[tag.end()]) or tag[1] == key or _is_like_any(tag[1], self._names)
        return 0 if is_suspect else tag.end()


@functools.lru_cache(maxsize=1024)
def _is_like_any(name: str, names: tuple[str, ...]) -> bool:
    return any(resembles(name, each, 0.5) for each in names)


_tags_of = functools.lru_cache(maxsize=64)(_Tags)


def _regex(phrase: Phrase) -> str:
    return "".join(rf"{re.escape(word)}\s{{0,16}}" for word in phrase)


class PairReader:
    def __init__(self, syntax: PairForm, site: CallSite) -> None:
        self._syntax = syntax
        self._site = site
        self._parser = site.parser
        self._cursor = site.parser.cursor
        self._tags = _tags_of(syntax, site.markers, site.head, site.endings)
        self._due = self._parameters_of(site.name)
        """The declared parameters that have not come yet."""
        self._declares_any = bool(self._due)
        self._given_later: set[str] = set()
        self._quoted_pairs = 0
        """How many pairs the value has opened in its own text, and not closed."""
        self._has_passed_a_closing = False
        """Whether a value went on after a tag that looked just like its end, with text that opens no pair."""

    def read(self) -> Reading[bool]:
        cursor, parser = self._cursor, self._parser
        name = yield from self._name()
        yield from cursor.space()
        if (yield from self._whole_object(name)):
            return True
        is_surely_a_call = self._site.is_announced and name in parser.tools
        if not is_surely_a_call and not (yield from cursor.preview(self._starts_like_a_body())):
            return False
        stream = ArgumentStream(parser, name)
        stream.punctuation("{")
        written: set[str] = set()
        while pair := (yield from self._opening()) or (yield from cursor.attempt(self._opening_after_early_end())):
            if not pair.is_proper:
                parser.repair("argument_tag")
            self._due.discard(pair.key)
            stream.key(pair.key, written)
            yield from self._value(pair, stream)
            yield from cursor.run(_BETWEEN_PAIRS)
        stream.is_in_doubt |= self._has_passed_a_closing and bool(self._due)
        yield from close_arguments(self._site, stream)
        return True

    def _parameters_of(self, name: str) -> set[str]:
        return expected_of(self._parser.tools.get(name)).property_names()

    def _name(self) -> Reading[str]:
        """Where only a key's opening tag ends the name, the two run together when that tag is missing."""
        name, tools = self._site.name, self._parser.tools
        if name in tools or not (yield from self._cursor.ahead(self._tags.after_key[:1])):
            return name
        starts = [tool for tool in tools if name.startswith(tool)]
        readings = [tool for tool in starts if name.removeprefix(tool) in self._parameters_of(tool)]
        if len(readings) != 1:
            return name
        self._cursor.give_back(name.removeprefix(readings[0]))
        self._due = self._parameters_of(readings[0])
        return readings[0]

    def _whole_object(self, name: str) -> Reading[bool]:
        cursor, markers = self._cursor, self._site.markers
        opening, _, closing = self._syntax.whole.partition("{json}")
        is_tagged = yield from cursor.skip(markers.phrase(opening))
        if not is_tagged and not (yield from cursor.preview(self._is_only_an_object())):
            return False
        yield from read_arguments(self._parser, name, END)
        yield from cursor.space()
        yield from cursor.skip(markers.phrase(closing))
        return True

    def _is_only_an_object(self) -> Reading[bool]:
        """If more follows it, it is rather the value of a pair that lacks its opening."""
        cursor = self._cursor
        if (yield from cursor.peek()) != "{":
            return False
        yield from cursor.json_value(discard)
        yield from cursor.space()
        return not (yield from cursor.first_ahead((self._tags.closing, self._tags.pair_start)))

    def _starts_like_a_body(self) -> Reading[bool]:
        cursor = self._cursor
        if (yield from cursor.peek()) == END:
            return self._site.is_announced
        if (yield from cursor.first_ahead((self._tags.pair_start, *self._site.endings), or_cut_short=True)):
            return True
        return bool((yield from self._opening()))

    def _expected(self, stream: ArgumentStream, pair: _Pair) -> Expected:
        if pair.type_word is None:
            return stream.expected.member(pair.key)
        return STRING_ONLY if pair.type_word == self._syntax.type_words["string"] else NO_STRING

    def _opening(self) -> Reading[_Pair | None]:
        cursor = self._cursor
        if pair := (yield from cursor.attempt(self._proper_opening())):
            return pair
        if self._parser.constrained:
            return None
        if all(map(is_mark, self._tags.after_key)):
            return (yield from cursor.attempt(self._opening_that_lacks_a_token()))
        return (yield from cursor.attempt(self._misspelt_opening()))

    def _opening_after_early_end(self) -> Reading[_Pair | None]:
        """The model has closed its call, and goes on with a parameter that is still due."""
        if self._parser.constrained or not self._due or not (yield from self._site.pass_endings()):
            return None
        pair = yield from self._proper_opening()
        return pair._replace(is_proper=False) if pair and pair.key in self._due else None

    def _proper_opening(self) -> Reading[_Pair | None]:
        if not (yield from self._cursor.skip(self._tags.pair_start)):
            return None
        slots = yield from read_slots(self._parser, self._site.markers, self._syntax.opening)
        if slots is None:
            return None
        key = self._syntax.unescaped_key(slots["key"])
        bare_key = key.strip(" \"'")
        if key not in self._due and bare_key in self._due and not self._parser.constrained:
            return _Pair(bare_key, slots.get("type"), is_proper=False)
        return _Pair(key, slots.get("type"))

    def _opening_that_lacks_a_token(self) -> Reading[_Pair | None]:
        """GLM has a token on each side of a key, and one before the value. One of the last two has to be there."""
        cursor = self._cursor
        has_start = yield from cursor.skip(self._tags.pair_start)
        key = yield from cursor.match(_BARE_KEY)
        if not key or not (has_start or key in self._due):
            return None
        has_end = yield from cursor.attempt(cursor.symbol(self._tags.after_key[0]))
        has_value_start = yield from cursor.attempt(cursor.symbol(self._tags.value_start))
        if not (has_end or has_value_start):
            return None
        if self._parser.cut_off and (yield from cursor.preview(cursor.symbol(END))):
            return None
        if self._tags.gap_after_key and not has_value_start:
            yield from cursor.accept(self._tags.gap_after_key)
        return _Pair(key, is_proper=False)

    def _misspelt_opening(self) -> Reading[_Pair | None]:
        """A tag that names one parameter which is due, and that starts like a pair's or holds nothing else."""
        cursor = self._cursor
        tag = yield from cursor.match(_OPENING_TAG)
        keys = self._due.intersection(_ATTRIBUTE_VALUE.findall(tag))
        if len(keys) != 1 or not (tag.endswith(">") or cursor.unread.startswith("\n")):
            return None
        [key] = keys
        if tag == f"<{key}>":
            return _Pair(key, is_proper=False, closing=f"</{key}>")
        if not resembles(tag[: len(self._tags.stem)], self._tags.stem, 0.7):
            return None
        stated = _STATED_TYPE.search(tag) if self._syntax.type_words else None
        return _Pair(key, stated[1] if stated else None, is_proper=False)

    def _value(self, pair: _Pair, stream: ArgumentStream) -> Reading[None]:
        value = RawValue(stream, self._expected(stream, pair), self._syntax.words)
        if self._syntax.opening.endswith("\n"):
            yield from self._cursor.accept("\n")
        closing = yield from self._up_to_exact_end(value) if self._parser.constrained else self._up_to_end(pair, value)
        is_at_end = closing in ("cut short", "missing") and self._cursor.unread[0] == END
        # A stop token that a value only quotes ends the output too.
        stream.is_in_doubt |= closing == "missing" and (is_at_end or self._has_passed_a_closing)
        if closing != "proper":
            self._parser.repair("unfinished_call" if is_at_end else "argument_tag")
        value.finish(is_cut_off=self._parser.cut_off and is_at_end)

    def _up_to_exact_end(self, value: RawValue) -> Reading[_Closing]:
        cursor, tags = self._cursor, self._tags
        while not (yield from cursor.until_phrase(tags.exact_endings, value.add, or_cut_short=True)):
            if cursor.unread[0] == END:
                break
            value.add(cursor.spelled(cursor.advance(1)))
        for closing in tags.exact_closings:
            if (yield from cursor.skip(closing)):
                return "proper"
        cursor.drop_rest()
        return "missing"

    def _up_to_end(self, pair: _Pair, value: RawValue) -> Reading[_Closing]:
        cursor, tags = self._cursor, self._tags
        self._quoted_pairs = 0
        while True:
            found = yield from cursor.until_character(tags.stops, value.add)
            while (length := tags.plain_length(cursor.unread, pair.key)) is None:
                yield
            if length:
                value.add(cursor.advance(length))
                continue
            if closing := (yield from cursor.attempt(self._ending(pair, value, at_line_end=found == "\n"))):
                return closing
            if (yield from cursor.upcoming(tags.stem)):
                self._quoted_pairs += 1
            elif self._quoted_pairs and (yield from cursor.ahead(tags.closing)):
                self._quoted_pairs -= 1
            elif not (self._quoted_pairs or value.is_in_json_string()):
                self._has_passed_a_closing |= yield from cursor.preview(self._closes_before_text())
            value.add(cursor.spelled(cursor.advance(1)))

    def _closes_before_text(self) -> Reading[bool]:
        """Whether the closing tag comes next, exactly as the syntax writes it, and then text that could be a value."""
        cursor, closing = self._cursor, self._site.markers.marked(self._syntax.closing)
        if not (yield from cursor.accept(closing)):
            return False
        if not closing.endswith("\n"):
            return (yield from cursor.peek()).isalnum()
        yield from cursor.space()
        return cursor.unread[0] != "<"

    def _ending(self, pair: _Pair, value: RawValue, at_line_end: bool) -> Reading[_Closing | None]:
        """Reads the value's closing tag, if it has one, and says what it was like. None if the value goes on."""
        cursor, tags = self._cursor, self._tags
        if at_line_end:
            cursor.advance(1)
        closing: _Closing = "missing"
        if (yield from cursor.skip(tags.closing)):
            closing = "proper"
        elif (yield from cursor.skip(tags.closing, or_cut_short=True)):
            return "cut short"
        elif cursor.unread[0] == END:
            return "missing"
        elif (yield from cursor.attempt(self._misspelt_closing(pair))):
            closing = "misspelt"
        if at_line_end and closing != "missing" and not tags.is_framed:
            return None
        is_quoting = self._quoted_pairs > 0 or value.is_in_json_string()
        is_ending = yield from cursor.preview(self._is_ending(pair, closing, is_quoting, at_line_end))
        return closing if is_ending else None

    def _misspelt_closing(self, pair: _Pair) -> Reading[bool]:
        cursor = self._cursor
        if (yield from cursor.first_ahead((self._tags.pair_start, *self._site.endings))):
            return False
        if is_mark(self._tags.closing[-1]) and (yield from cursor.skip(self._tags.closing[:-1])):
            return True
        written = cursor.spelled((yield from cursor.match(_CLOSING_TAG)))
        proper = cursor.spelled("".join(self._tags.closing))
        if written == proper.replace("/", "") and not is_mark(self._tags.value_start):
            return True
        if written == f"</{pair.key}>" or written.startswith(proper[:-1]):
            return True
        return bool(written) and resembles(written, proper, 0.7) and "=" not in written

    def _is_ending(self, pair: _Pair, closing: _Closing, is_quoting: bool, at_line_end: bool) -> Reading[bool]:
        """Goes by what follows the closing tag, or the place where one would be."""
        cursor, tags = self._cursor, self._tags
        if closing != "missing":
            yield from cursor.run(_BETWEEN_PAIRS)
        has_pair_start = yield from cursor.upcoming(tags.stem, tags.value_start)
        following = yield from self._opening()
        if following and following.closing and not pair.closing:  # Far more likely a line of XML.
            return False
        if not (following or has_pair_start):
            return (yield from self._is_end_of_call(closing, is_quoting))
        if closing == "proper" and not is_quoting:
            if following and following.is_proper and (following.key in self._due or not self._declares_any):
                return True
            # Either an odd argument follows, or the value is a piece of XML that began inside an element.
            return (yield from cursor.unopened(tags.values)) <= bool(following)
        if not following:
            return False
        if closing == "missing" and not (following.is_proper and (at_line_end or has_mark(tags.stem))):
            return False
        if (closing == "missing" or is_quoting) and not (yield from self._is_due_here(following)):
            return False
        if closing == "missing" and (yield from cursor.unopened(tags.values)) > 1:  # This value's is still to come.
            return False
        # The call's own end is still to come. Any other would show that this pair is in the value.
        return (yield from cursor.unopened(tags.calls)) <= 1 and not (is_quoting and self._parser.cut_off)

    def _is_due_here(self, pair: _Pair) -> Reading[bool]:
        """Whether the parameter has not come yet, and doesn't come later in this call."""
        if not pair.is_proper or pair.key not in self._due or pair.key in self._given_later:
            return False
        tags = self._tags
        rest = yield from self._cursor.rest()
        boundary = tags.calls.search(rest)
        opening = _regex(tags.closing) + _regex(tags.pair_start) + re.escape(pair.key + tags.after_key[0])
        if re.search(opening, rest[: boundary.start()] if boundary else rest):
            self._given_later.add(pair.key)
        return pair.key not in self._given_later

    def _is_end_of_call(self, closing: _Closing, is_quoting: bool) -> Reading[bool]:
        cursor, site = self._cursor, self._site
        first_ending = yield from cursor.first_ahead(site.endings)
        has_endings = yield from site.pass_endings()
        if closing == "missing" and not has_endings:
            return False
        is_between_calls = yield from site.is_between_calls()
        if cursor.unread[0] == END:
            return not (is_quoting and self._parser.cut_off)
        is_orderly = has_endings and closing == "proper" and not is_quoting
        if is_between_calls and is_orderly:
            return True
        has_token = has_mark("".join(first_ending or ()))
        if closing != "proper" and not (is_between_calls or has_token or (closing == "misspelt" and has_endings)):
            return False
        # A later call that lacks its opening has a closing too many, but its values have none.
        if (yield from cursor.unopened(self._tags.calls)) and (
            not is_orderly or (yield from cursor.unopened(self._tags.values))
        ):
            return False
        return not self._parser.cut_off or (closing == "proper" and not is_quoting)
