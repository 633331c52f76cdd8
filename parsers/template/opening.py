"""Where the prompt leaves the model: in its reasoning, past it, or free to choose."""

from dataclasses import dataclass

from parsers.template.wire import Wire


@dataclass(frozen=True)
class Opening:
    is_thinking: bool = False
    has_thought: bool = False
    """Templates switch reasoning off by writing an empty thought."""
    is_answering: bool = False
    """The prompt has opened the answer's frame."""
    lacks_message_start: bool = False
    """The model has to write what stands between messages before its first one too."""

    @classmethod
    def of(cls, prompt_end: str, wire: Wire) -> "Opening":
        """`prompt_end` is all that follows the last message's words: `<|im_end|>\\n<|im_start|>assistant\\n<think>`."""
        if wire.turn.between:
            return cls(lacks_message_start=not prompt_end.endswith(wire.message_starts[-1]))
        answer_opening = wire.turn.answer.opening
        if answer_opening and prompt_end.endswith(answer_opening):
            return cls(has_thought=True, is_answering=True)
        if not wire.can_think:
            return cls()
        if wire.thought.closing.strip() in prompt_end:
            return cls(has_thought=True)
        return cls(is_thinking=wire.thought.opening.strip() in prompt_end)
