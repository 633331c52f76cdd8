"""The parts of a reply that are the same whether it is streamed or sent whole."""

import secrets

import orjson

from parsers.conversation import Json
from runtime.api.messages.request import MessagesRequest
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.tool_input import input_json
from runtime.generation.output import Item, Output, Usage
from runtime.generation.plan import Plan


class Reply:
    def __init__(self, body: MessagesRequest, plan: Plan, model_name: str, signatures: Signatures) -> None:
        request = plan.prompts[0]
        self._envelope = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        self._envelope["model"] = model_name
        self._signatures = signatures
        self._prompt_length = len(request.prompt)
        self._only_fills_cache = body.max_tokens == 0
        self._was_limit_cut = (request.parameters.max_tokens or 0) < body.max_tokens
        self._hides_thinking = bool(body.thinking and body.thinking.type == "disabled")
        self.omits_thinking_text = bool(body.thinking and body.thinking.display == "omitted")

    def shows(self, item: Item) -> bool:
        """Some models reason even when told not to. A client that disabled thinking expects no such block."""
        if self._only_fills_cache:
            return False
        return not (item.kind == "reasoning" and self._hides_thinking)

    def signature(self, thinking: Item, ended: Output | None) -> str:
        """`ended` is given for a reply's last thinking block, if the reply is over by the time that is signed."""
        has_calls = ended is not None and ended.finish_reason == "tool_calls"
        return self._signatures.sign(thinking.text, ended.to_message() if ended and has_calls else None)

    def opening(self, usage: Usage) -> Json:
        return self._envelope | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": self.usage(usage)}

    def whole(self, output: Output, usage: Usage) -> Json:
        items = [item for item in output.items if self.shows(item)]
        last_thinking = next((item for item in reversed(items) if item.kind == "reasoning"), None)
        content = [self._whole_block(item, output if item is last_thinking else None) for item in items]
        return self._envelope | {"content": content, **self.ending(output), "usage": self.usage(usage)}

    def ending(self, output: Output) -> Json:
        reason = self._stop_reason(output)
        return {"stop_reason": reason, "stop_sequence": output.stop_string if reason == "stop_sequence" else None}

    def usage(self, usage: Usage) -> Json:
        """Anthropic's three counts of input add up to the prompt. Writing to the cache is no separate act here."""
        prompt_tokens = usage.prompt_tokens or self._prompt_length  # A stream may open while its request is queued.
        output_tokens = 0 if self._only_fills_cache else usage.output_tokens
        return {
            "input_tokens": prompt_tokens - usage.cached_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": output_tokens,
            "output_tokens_details": {"thinking_tokens": min(usage.reasoning_tokens, output_tokens)},
        }

    def _stop_reason(self, output: Output) -> str:
        if self._only_fills_cache:
            return "max_tokens"
        if output.finish_reason == "length":
            return "model_context_window_exceeded" if self._was_limit_cut else "max_tokens"
        if output.finish_reason == "tool_calls":
            return "tool_use"
        return "stop_sequence" if output.stop_string else "end_turn"

    def _whole_block(self, item: Item, ended: Output | None) -> Json:
        block = empty_block(item)
        if item.kind == "reasoning":
            block["thinking"] = "" if self.omits_thinking_text else item.text
            block["signature"] = self.signature(item, ended)
        elif item.kind == "text":
            block["text"] = item.text
        else:
            block["input"] = orjson.Fragment(input_json(item.text))  # Parsing it would round long integers.
        return block


def empty_block(item: Item) -> Json:
    if item.call:
        return {"type": "tool_use", "id": item.call_id, "name": item.call.name, "input": {}}
    if item.kind == "reasoning":
        return {"type": "thinking", "thinking": "", "signature": ""}
    return {"type": "text", "text": ""}
