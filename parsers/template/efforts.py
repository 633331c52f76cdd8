"""The template variables for each level of effort.

Revisions of one family take different words, and many raise on a word that they don't know. So each word is tried at
start-up. A level whose own word is refused gets the next higher that is taken, or failing that the next lower.

They also rename the switch. If the family's own changes nothing, the template's other names for one are tried.
"""

import re
from collections.abc import Iterator, Mapping

from parsers.conversation import Conversation, Effort, Json
from parsers.format import LOW_MEDIUM_HIGH
from parsers.template.family import Efforts
from parsers.template.probes import QUESTION, MessageShape
from parsers.template.prompter import Prompter, attempt
from parsers.template_options import EFFORT_LEVELS, thinking_switch

_NONSENSE = "probe-effort"
_SWITCH_NAME = re.compile(
    r"\b(?:(?P<negation>no|disable|skip)_?|(?:enable|use|is|with)_)?(?:think|thinking|reasoning)(?:_enabled|_mode)?\b"
)
_SWITCH_VALUES = ((True, False), ("enabled", "disabled"), ("thinking", "chat"), ("on", "off"))


class EffortVariables:
    def __init__(self, efforts: Efforts, prompter: Prompter, shape: MessageShape, source: str) -> None:
        self._efforts = efforts
        self._prompter = prompter
        self._messages = [shape.message("user", QUESTION)]
        own: tuple[Json, Json] = {efforts.switch: efforts.on}, {efforts.switch: efforts.off}
        working = next((pair for pair in (own, *_switches_named_in(source)) if self._switches(*pair)), None)
        self._has_switch = working is not None
        self._on, self._off = working or own
        self.words = self._choose_words()
        self._by_level = {level: self._variables_at(level) for level in EFFORT_LEVELS}
        is_off_by_default = self._prompt({}) == self._prompt(self._by_level["none"])
        self._switched_on = self._by_level["high"] if is_off_by_default and not self._has_switch else self._on

    def of(self, conversation: Conversation) -> Json:
        """With the request's own variables. Those that clients use for any model are turned into this one's."""
        options = dict(conversation.options)
        effort = conversation.effort
        if options.get("reasoning_effort") in EFFORT_LEVELS:
            effort = options.pop("reasoning_effort")
        is_on = thinking_switch(options)
        if is_on is False:
            return self._by_level["none"] | options
        if is_on and effort in (None, "none"):
            return self._switched_on | options
        return self._by_level[effort] | options if effort else options

    def _switches(self, on: Json, off: Json) -> bool:
        on_prompt, off_prompt = self._prompt(on), self._prompt(off)
        return bool(on_prompt and off_prompt) and on_prompt != off_prompt

    def _variables_at(self, level: Effort) -> Json:
        if level == "none" and self._has_switch:
            return self._off
        variables = (self._off if level == "none" else self._on) | self._with_word(self.words[level])
        if flag := self._efforts.flags.get(level):
            variables[flag] = True
        return variables

    def _choose_words(self) -> Mapping[Effort, str]:
        if self._takes(_NONSENSE):
            return {**LOW_MEDIUM_HIGH, **self._efforts.words}
        taken = [level for level in EFFORT_LEVELS if self._takes(level)]
        words = dict(LOW_MEDIUM_HIGH)
        for position, level in enumerate(EFFORT_LEVELS):
            higher = [word for word in EFFORT_LEVELS[position:] if word in taken]
            if taken:
                words[level] = higher[0] if higher else taken[-1]
        return words

    def _takes(self, word: str) -> bool:
        prompt = self._prompt(self._on | self._with_word(word))
        if self._efforts.unknown_word_means_max and word != "max":
            return prompt != self._prompt(self._on | self._with_word(_NONSENSE))
        return bool(prompt)

    def _with_word(self, word: str) -> Json:
        return dict.fromkeys(self._efforts.variables, word)

    def _prompt(self, variables: Json) -> str:
        return attempt(self._prompter, self._messages, None, variables)


def _switches_named_in(source: str) -> Iterator[tuple[Json, Json]]:
    """The variables that might switch reasoning on, and off."""
    names = {found[0]: bool(found["negation"]) for found in _SWITCH_NAME.finditer(source)}
    for name, is_negated in names.items():
        for on, off in [(False, True)] if is_negated else _SWITCH_VALUES:
            yield {name: on}, {name: off}
