"""What a chat template can do, found by rendering small conversations with it."""

from dataclasses import dataclass

from parsers.conversation import Json
from parsers.template import probes
from parsers.template.detection import Fit
from parsers.template.probes import ANSWER, QUESTION, RESULT, RULE, MessageShape
from parsers.template.prompter import Prompter, attempt

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")


@dataclass(frozen=True)
class Dialect:
    shape: MessageShape
    has_system: bool
    """A leading system message is written, and stays at the start as the conversation grows."""
    has_late_system: bool
    alternates: bool
    """The user and the assistant have to take turns."""
    needs_a_question: bool
    """It refuses a history without a user message."""
    opens_with_question: bool
    """It refuses a history in which a reply comes first, or takes that reply for the question."""
    takes_empty_reply: bool
    reasoning_key: str
    lists_tools: bool
    writes_calls: bool
    shows_results: bool
    wants_null_content: bool
    """Beside calls, empty content would be written as a message of its own."""
    writes_text_before_calls: bool
    """If not, it drops a reply's text or moves it behind the results."""
    has_response_tags: bool
    """The model knows `<tool_response>`. One that doesn't would copy the tags into its answer."""


def probe_dialect(prompter: Prompter, fit: Fit, source: str) -> Dialect:
    shape = fit.shape
    system = shape.message("system", RULE)
    user = shape.message("user", QUESTION)
    answer = shape.message("assistant", ANSWER)
    calls = probes.shown_calls(fit.wire.family.calls[0])

    def prompt(*messages: Json) -> str:
        return attempt(prompter, list(messages))

    def loop(**reply_fields: object) -> str:
        return attempt(prompter, shape.tool_loop(calls, **reply_fields), probes.DECLARATIONS)

    def shows_reasoning(key: str) -> bool:
        return probes.THOUGHT in loop(**{key: probes.THOUGHT})

    plain_loop = loop()
    with_null = loop(content=None)
    _, *step = shape.tool_loop(calls)
    call_first = attempt(prompter, [*step, user], probes.DECLARATIONS)
    loses_first_call = bool(call_first) and probes.STRING in plain_loop and probes.STRING not in call_first
    after_text = loop(content=shape.content(ANSWER)).partition(ANSWER)[2]
    return Dialect(
        shape=shape,
        has_system=RULE in prompt(system, user, answer, user).partition(ANSWER)[0],
        has_late_system=RULE in prompt(user, answer, system, user).partition(ANSWER)[2],
        alternates=not prompt(user, user) or not prompt(user, answer, answer, user),
        needs_a_question=not attempt(prompter, [system], probes.DECLARATIONS) or not prompt(system, answer),
        opens_with_question=loses_first_call or not prompt(answer, user),
        takes_empty_reply=bool(prompt(user, shape.message("assistant", ""), user)),
        reasoning_key=next(filter(shows_reasoning, _REASONING_KEYS), _REASONING_KEYS[0]),
        lists_tools=fit.is_own and probes.DESCRIPTION in plain_loop,
        writes_calls=fit.writes_calls,
        shows_results=fit.is_own and RESULT in plain_loop,
        wants_null_content=0 < len(with_null) < len(plain_loop),
        writes_text_before_calls=probes.STRING in after_text,
        has_response_tags="<tool_response>" in source,
    )
