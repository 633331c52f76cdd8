"""Request bodies that use most fields, and each way of spoiling one value in them."""

from tests.support.pictures import data_url, picture

ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    2**63,
    1e300,
    "",
    " ",
    "\0",
    "%s{0}{{",
    "<|end|>",
    "\ue000\U0010ffff",
    [],
    [[]],
    {},
    {"": {}},
]

_SCHEMA = {
    "type": "object",
    "description": "A query.",
    "properties": {
        "q": {"type": "string", "enum": ["a"], "default": "a", "description": "What."},
        "near": {"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "integer", "minimum": 0}, "maxItems": 3},
    },
    "required": ["q"],
    "$defs": {"Place": {"type": "object", "properties": {"name": {"type": "string", "pattern": "^a+$"}}}},
}
_FUNCTION = {"name": "find", "description": "Look.", "parameters": _SCHEMA, "strict": True}
_GRAMMAR = {"syntax": "regex", "definition": "a+"}
_CALLED = {"name": "find", "arguments": '{"q": "a"}'}
_FORMAT = {"name": "query", "description": "One.", "schema": _SCHEMA}


def full_bodies(images, documents):
    """By path."""
    urls = [data_url(picture())] * images
    sampling = {"stream": True, "temperature": 1, "top_k": 5, "seed": 1, "stop": ["a"], "logit_bias": {"1": 1}}
    shared = sampling | {"reasoning": {"effort": "low", "max_tokens": 9}, "parallel_tool_calls": False}
    shared |= {"chat_template_kwargs": {"enable_thinking": True, "messages_": 1}}
    shared |= {"documents": [{"id": "a", "data": {"title": "A"}}, {"text": "b"}]} if documents else {}
    parts = [{"type": "text", "text": "Hi."}, *({"type": "image_url", "image_url": {"url": url}} for url in urls)]
    chat = {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "name": "Ada", "content": parts},
            {
                "role": "assistant",
                "reasoning": "Hm.",
                "content": "So.",
                "tool_calls": [{"id": "c", "function": _CALLED}],
            },
            {"role": "tool", "tool_call_id": "c", "content": "1"},
        ],
        "tools": [
            {"type": "function", "function": _FUNCTION},
            {"type": "custom", "custom": {"name": "sh", "format": {"type": "grammar", "grammar": _GRAMMAR}}},
        ],
        "response_format": {"type": "json_schema", "json_schema": _FORMAT},
        "max_tokens": 2,
        "n": 2,
        "logprobs": True,
        "top_logprobs": 1,
    }
    parts = [{"type": "input_text", "text": "Hi."}, *({"type": "input_image", "image_url": url} for url in urls)]
    responses = {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": parts},
            {"type": "reasoning", "id": "r", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
            {"type": "function_call", "call_id": "c", **_CALLED},
            {"type": "function_call_output", "call_id": "c", "output": "1"},
        ],
        "tools": [
            {"type": "function", **_FUNCTION, "strict": False},
            {"type": "namespace", "name": "os", "tools": [{"type": "custom", "name": "sh"}]},
        ],
        "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "find"}]},
        "max_output_tokens": 2,
        "metadata": {"a": "b"},
        "truncation": "auto",
    }
    blocks = [{"type": "image", "source": {"type": "url", "url": url}} for url in urls]
    blocks.append({"type": "document", "title": "A", "source": {"type": "content", "content": "a"}})
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "dsc1.0123456789abcdef.AAAA"}
    found = [{"type": "text", "text": "1"}, {"type": "tool_reference", "tool_name": "sh"}]
    addition = {"type": "tool_addition", "tool": {"definition": {"name": "ls", "input_schema": {}}}}
    messages = {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": blocks},
            {"role": "system", "content": [addition]},
            {"role": "assistant", "content": [thinking, {"type": "tool_use", "id": "c", "name": "find", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": found}]},
        ],
        "tools": [{"name": "find", "input_schema": _SCHEMA, "strict": True}, {"name": "sh", "defer_loading": True}],
        "tool_choice": {"type": "tool", "name": "find", "disable_parallel_tool_use": True},
        "thinking": {"type": "enabled", "budget_tokens": 1},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {"type": "object"}}},
        "max_tokens": 3,
        "stop_sequences": ["a"],
        "stream": True,
    }
    completions = {"prompt": ["Hi.", [1, 2]], "max_tokens": 2, "logprobs": 1}
    return {
        "/v1/chat/completions": chat | shared,
        "/v1/responses": responses | shared,
        "/v1/messages": messages,
        "/v1/completions": completions | sampling,
    }


def mutations(value):
    """Copies of `value` with one member, at any depth, left out or replaced."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield {name: other for name, other in value.items() if name != key}
            yield from (value | {key: changed} for changed in (*ODD, *mutations(member)))
    elif isinstance(value, list):
        for at, member in enumerate(value):
            yield value[:at] + value[at + 1 :]
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in (*ODD, *mutations(member)))
