"""Reads `chat_template_kwargs` for the formats that run no chat template.

Clients that were written for other servers set the variables of the model's own template, and expect the same effect.
"""

import typing
from collections.abc import Mapping
from dataclasses import replace

from parsers.conversation import Conversation, Effort
from parsers.errors import InvalidRequestError

EFFORT_LEVELS: tuple[Effort, ...] = typing.get_args(Effort)
_SWITCHES = ("enable_thinking", "thinking")
EFFORT_OPTIONS = (*_SWITCHES, "reasoning_effort")


def with_effort_from_options(conversation: Conversation) -> Conversation:
    """As in a template, the options override the request's effort, and thinking that is off overrides any level."""
    effort = conversation.options.get("reasoning_effort") or conversation.effort
    if effort is not None and effort not in EFFORT_LEVELS:
        raise _refusal("reasoning_effort", f"it must be one of {', '.join(EFFORT_LEVELS)}")
    for name in _SWITCHES:
        if not isinstance(conversation.options.get(name), bool | None):
            raise _refusal(name, "it must be true or false")
    is_on = thinking_switch(conversation.options)
    if is_on is False:
        effort = "none"
    elif is_on and effort is None:
        effort = "medium"
    return replace(conversation, effort=effort)


def thinking_switch(options: Mapping[str, object]) -> bool | None:
    """What the options that clients use for any model say. Off overrides on."""
    switches = [options[name] for name in _SWITCHES if isinstance(options.get(name), bool)]
    return all(switches) if switches else None


def text_option(conversation: Conversation, name: str) -> str | None:
    value = conversation.options.get(name)
    if value is None or isinstance(value, str):
        return value
    raise _refusal(name, "it must be a string")


def refuse_options(conversation: Conversation, *names: str) -> None:
    """For variables that would change the template's prompt in a way that the format can't."""
    for name in names:
        if conversation.options.get(name):
            raise _refusal(name, "it is not supported for this model", "unsupported_parameter")


def _refusal(name: str, reason: str, code: str | None = None) -> InvalidRequestError:
    param = f"chat_template_kwargs.{name}"
    return InvalidRequestError(f"{param}: {reason}", param, code)
