"""What the operator imposes on every request: `--max-output-tokens`, `--max-reasoning-tokens` and `--strict-tools`."""

from dataclasses import replace

from parsers.conversation import Conversation
from runtime.engine.parameters import SamplingParameters
from runtime.settings import Settings


def with_output_cap(parameters: SamplingParameters, settings: Settings) -> SamplingParameters:
    cap = settings.max_output_tokens
    return replace(parameters, max_tokens=min(parameters.max_tokens or cap, cap)) if cap else parameters


def with_constraints(conversation: Conversation, settings: Settings) -> Conversation:
    """A reply that the request has begun is left as it is, since its reasoning is over or is the caller's."""
    if conversation.prefill:
        return conversation
    if settings.strict_tools:
        for tool in conversation.known_tools:
            if not (tool.strict or tool.raw):
                tool.strict_if_possible = True
    cap, asked = settings.max_reasoning_tokens, conversation.reasoning_budget
    if cap is None:
        return conversation
    return replace(conversation, reasoning_budget=cap if asked is None else min(asked, cap))
