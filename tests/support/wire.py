"""Sends a request in any of the four modes, checks the wire rules that clients rely on, and returns one shape."""

import json
from dataclasses import dataclass, field

MODES = ["chat", "chat-stream", "responses", "responses-stream"]
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"


@dataclass
class Reply:
    reasoning: str = ""
    text: str = ""
    calls: list[tuple[str, str]] = field(default_factory=list)
    finish: str | None = None
    raw: object = field(default=None, repr=False)


def tools(mode, *names, **spec):
    schema = {"type": "object", "properties": {"q": {"type": "string"}}}
    specs = [{"name": name, "description": "Look it up.", "parameters": schema} | spec for name in names]
    return [{"type": "function"} | ({"function": s} if mode.startswith("chat") else s) for s in specs]


def post(http, path, **body):
    response = http.post(path, json=body)
    assert response.status_code == 200, f"{response.status_code} {response.text[:300]}"
    return response


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    lines = (line[5:].strip() for line in response.content.split(b"\n") if line.startswith(b"data:"))
    return [json.loads(line) for line in lines if line != b"[DONE]"]


def ask(http, mode, turns, **body):
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    if mode == "chat":
        return chat_reply(post(http, CHAT, messages=turns, **body).json())
    if mode == "chat-stream":
        return chat_stream(events(post(http, CHAT, messages=turns, stream=True, **body)))
    if mode == "responses":
        return responses_reply(post(http, RESPONSES, input=turns, **body).json())
    return responses_stream(events(post(http, RESPONSES, input=turns, stream=True, **body)))


def _reasoning(message):
    return message.get("reasoning") or message.get("reasoning_content") or ""


def _called(call):
    """A function's name and arguments, or a custom tool's name and input."""
    fields = call.get("function") or call["custom"]
    return fields.get("name"), fields.get("arguments") or fields.get("input") or ""


def chat_reply(body):
    choice = body["choices"][0]
    message = choice["message"]
    calls = [_called(call) for call in message.get("tool_calls") or []]
    return Reply(_reasoning(message), message.get("content") or "", calls, choice["finish_reason"], body)


def chat_stream(chunks, index=0):
    assert not any("error" in chunk for chunk in chunks), chunks[-1]
    reply, ids = Reply(raw=chunks), []
    choices = [choice for chunk in chunks for choice in chunk["choices"] if choice["index"] == index]
    assert sum(bool(choice["delta"].get("role")) for choice in choices) == 1, "the role goes out once"
    for choice in choices:
        assert reply.finish is None, "a delta after finish_reason"
        delta, reply.finish = choice["delta"], choice.get("finish_reason")
        reply.reasoning += _reasoning(delta)
        reply.text += delta.get("content") or ""
        for part in delta.get("tool_calls") or []:
            at, (name, arguments) = part["index"], _called(part)
            if at == len(ids):
                assert part["id"] not in ["", None, *ids] and name, "a call opens with its id and name"
                ids.append(part["id"])
                reply.calls.append((name, ""))
            else:
                assert not part.get("id") and not name, "id and name go out once"
            reply.calls[at] = (reply.calls[at][0], reply.calls[at][1] + arguments)
    return reply


def _item_text(item):
    return item.get("arguments") or item.get("input") or "".join(part["text"] for part in item.get("content") or [])


def responses_reply(body):
    def of(*kinds):
        return [item for item in body["output"] if item["type"] in kinds]

    calls = [(item["name"], _item_text(item)) for item in of("function_call", "custom_tool_call")]
    finish = {"completed": "tool_calls" if calls else "stop", "incomplete": "length"}.get(body["status"], "failed")
    return Reply(
        "".join(map(_item_text, of("reasoning"))), "".join(map(_item_text, of("message"))), calls, finish, body
    )


def responses_stream(stream):
    assert stream[0]["type"] == "response.created"
    assert stream[-1]["type"] in ("response.completed", "response.incomplete"), stream[-1]
    assert [event["sequence_number"] for event in stream] == list(range(len(stream)))
    streamed = {}
    done = []
    for event in stream:
        if event["type"] == "response.output_item.added":
            assert event["output_index"] == len(streamed)
            streamed[event["item"]["id"]] = ""
        elif event["type"] == "response.output_item.done":
            done.append(event["item"]["id"])
        elif event["type"].endswith(".delta") and "summary" not in event["type"]:
            assert event["item_id"] in streamed and event["item_id"] not in done, "a delta outside its item"
            assert event.get("content_index", 0) == 0
            streamed[event["item_id"]] += event["delta"]
    response = stream[-1]["response"]
    assert done == list(streamed), "every item that opens closes"
    assert streamed == {item["id"]: _item_text(item) for item in response["output"]}, "the stream is the response"
    return responses_reply(response)


def request_for(mode, turns, **body):
    """The path and the body that `ask` would send."""
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    path, key = (CHAT, "messages") if mode.startswith("chat") else (RESPONSES, "input")
    return path, {key: turns, "stream": mode.endswith("stream")} | body


def send(http, mode, turns, **body):
    path, body = request_for(mode, turns, **body)
    return http.post(path, json=body)


def error_of(response, status=400):
    """The `error` of a refusal in OpenAI's shape."""
    assert response.status_code == status, f"{response.status_code} {response.text[:300]}"
    assert response.headers["content-type"] == "application/json"
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"} and error["message"]
    return error
