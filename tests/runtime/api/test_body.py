"""Bodies that are malformed or past a limit."""

import codecs
import functools
import gzip
import json
import re
import zlib

import pydantic
import pytest
import zstandard

from runtime import limits
from runtime.allowance import Allowance
from runtime.api.chat.request import ChatRequest
from runtime.api.responses.request import ResponsesRequest
from runtime.errors import ApiError
from runtime.settings import Settings
from runtime.transport.compression import expand
from tests.support import sockets, wire

PATHS = [wire.CHAT, wire.RESPONSES, "/v1/completions", "/v1/render"]
HI = {"role": "user", "content": "Hi."}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("content", [b"{", b"[]", b"null", b'{"a": "\xff"}', b'{"a": NaN}', b"[" * 100_000], ids=len)
def test_what_is_no_json_object_is_refused(http, path, content):
    assert wire.error_of(http.post(path, content=content))["code"] == "invalid_json"


def test_a_byte_order_mark_and_a_wrong_content_type_do_no_harm(http):
    content = codecs.BOM_UTF8 + json.dumps({"messages": [HI]}).encode()
    response = http.post(wire.CHAT, content=content, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert wire.chat_reply(response.json()).text == "Hello."


def test_a_declared_length_past_the_limit_is_refused_unread(server):
    length = (Settings.max_body_mb << 20) + 1
    with sockets.connect(server) as connection:
        connection.sendall(f"POST {wire.CHAT} HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode())
        status, body = sockets.read_reply(connection)
    assert (status, json.loads(body)["error"]["code"]) == (413, "request_too_large") and b"64 MiB" in body


def test_a_body_with_too_many_values_is_refused(http):
    content = b'{"unknown": [%b0]}' % (b"0," * limits.MAX_JSON_VALUES)
    error = wire.error_of(http.post(wire.CHAT, content=content), 413)
    assert error["code"] == "request_too_large" and str(limits.MAX_JSON_VALUES) in error["message"]


@pytest.mark.parametrize("shape", [ChatRequest, ResponsesRequest])
def test_validation_does_not_gather_a_fault_for_each_member(shape):
    turns = [{"role": "user", "content": [1] * 1000}] * 100
    body = {"messages": turns, "input": turns, "logit_bias": dict.fromkeys(map(str, range(1000)), "high")}
    with pytest.raises(pydantic.ValidationError) as invalid:
        shape.model_validate(body)
    assert invalid.value.error_count() < 10


def nested(depth):
    """The body itself is the first level."""
    return {"unknown": functools.reduce(lambda inner, _: [inner], range(depth - 1), 0)}


COUNTED = {
    "MAX_JSON_DEPTH": (nested, None),
    "MAX_MESSAGES": (lambda count: {"messages": [{"role": "user", "content": ""}] * count}, "messages"),
    "MAX_TOOLS": (lambda count: {"tools": wire.tools("chat", *(f"t{index}" for index in range(count)))}, "tools"),
    "MAX_NAME_LENGTH": (lambda count: {"tools": wire.tools("chat", "a" * count)}, "tools[0].function.name"),
    "MAX_CHOICES": (lambda count: {"n": count}, "n"),
    "MAX_STOP_STRINGS": (lambda count: {"stop": ["a"] * count}, "stop"),
    "MAX_STOP_LENGTH": (lambda count: {"stop": ["a" * count]}, "stop[0]"),
    "MAX_LOGIT_BIASES": (lambda count: {"logit_bias": dict.fromkeys(range(count), 1)}, "logit_bias"),
    "MAX_TOP_LOGPROBS": (lambda count: {"logprobs": True, "top_logprobs": count}, "top_logprobs"),
    "MAX_CACHE_SALT_LENGTH": (lambda count: {"cache_salt": "a" * count}, "cache_salt"),
}


@pytest.mark.parametrize("name", COUNTED)
def test_a_limit_is_exact(http, name):
    (body, param), limit = COUNTED[name], getattr(limits, name)
    wire.post(http, wire.CHAT, **{"messages": [HI]} | body(limit))
    error = wire.error_of(wire.send(http, "chat-stream", "Hi.", **body(limit + 1)))
    assert error["param"] == param and str(limit) in error["message"]


def functions(count):
    return wire.tools("responses", *(f"t{index}" for index in range(count)))


def namespaces(count):
    sizes = {"a": count // 2, "b": count - count // 2}
    return [{"type": "namespace", "name": name, "tools": functions(size)} for name, size in sizes.items()]


# Where a limit is reached in another way, or through a field that may also be of another type.
ELSEWHERE = [
    ("MAX_MESSAGES", wire.RESPONSES, lambda count: {"input": [HI] * count}),
    ("MAX_MESSAGES", "/v1/conversations", lambda count: {"items": [HI] * count}),
    ("MAX_STOP_LENGTH", wire.CHAT, lambda count: {"stop": "a" * count}),
    ("MAX_STOP_STRINGS", wire.RESPONSES, lambda count: {"stop": ["a"] * count}),
    ("MAX_TOOLS", wire.RESPONSES, lambda count: {"tools": functions(count)}),
    ("MAX_TOOLS", wire.RESPONSES, lambda count: {"tools": namespaces(count)}),
    ("MAX_TOOLS", wire.RESPONSES, lambda count: {"tool_choice": {"type": "allowed_tools", "tools": functions(count)}}),
    ("MAX_NAME_LENGTH", wire.RESPONSES, lambda count: {"tools": [namespaces(2)[0] | {"name": "a" * count}]}),
    ("MAX_NAME_LENGTH", wire.RESPONSES, lambda count: {"text": {"format": {"type": "text", "name": "a" * count}}}),
    ("MAX_TOP_LOGPROBS", wire.RESPONSES, lambda count: {"top_logprobs": count}),
    ("MAX_TOP_LOGPROBS", "/v1/completions", lambda count: {"logprobs": count}),
    ("MAX_CHOICES", "/v1/completions", lambda count: {"prompt": ["a"] * count}),
    ("MAX_DOCUMENTS", wire.CHAT, lambda count: {"documents": ["a"] * count}),
]


@pytest.mark.parametrize(("name", "path", "body"), ELSEWHERE)
def test_every_limits_error_states_the_limit(http, name, path, body):
    limit = getattr(limits, name)
    least = {"prompt": "Hi."} if path == "/v1/completions" else {"messages": [HI], "input": "Hi."}
    reply = http.post(path, json=least | body(limit + 1))
    assert re.search(rf"\b{limit}\b", wire.error_of(reply)["message"])


def test_the_error_for_too_much_text_states_the_limit(http):
    context = http.get("/v1/models").json()["data"][0]["max_model_len"]
    most = context * limits.MAX_CHARACTERS_PER_CONTEXT_TOKEN
    message = wire.error_of(wire.send(http, "chat", "a" * (most + 1)))["message"]
    assert f"{context} tokens" in message and f"at most {most}" in message


def test_an_error_does_not_repeat_a_long_input(http):
    for body in {"model": "a" * 100_000}, {"logit_bias": {"a" * 100_000: 1}}, {"reasoning_effort": "a" * 100_000}:
        response = wire.send(http, "chat", "Hi.", **body)
        assert response.is_client_error and len(response.content) < 1000


COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_compressed_body_is_expanded_or_refused_with_its_cause(http, encoding):
    packed = COMPRESSORS[encoding](json.dumps({"messages": [HI], "unknown": " " * 3_000_000}).encode())
    headers = {"Content-Encoding": encoding.upper()}
    assert wire.chat_reply(http.post(wire.CHAT, content=packed, headers=headers).json()).text == "Hello."
    for damaged in packed[:-9], packed + b"more", b"{}":
        assert wire.error_of(http.post(wire.CHAT, content=damaged, headers=headers))["code"] == "invalid_json"


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_the_size_limit_counts_expanded_bytes(encoding):
    limit = 1 << 20
    assert len(expand(COMPRESSORS[encoding](bytes(limit)), encoding, Allowance("it", limit, limit))) == limit
    with pytest.raises(ApiError, match="limit of 1 MiB"):
        expand(COMPRESSORS[encoding](bytes(limit + 1)), encoding, Allowance("it", limit, limit))


def test_another_compression_is_refused_and_another_word_ignored(http):
    def send(encoding):
        return http.post(wire.CHAT, json={"messages": [HI]}, headers={"Content-Encoding": encoding})

    assert wire.error_of(send("br"), 415)["code"] == "unsupported_encoding"
    assert send("identity").status_code == send("utf-8").status_code == 200
