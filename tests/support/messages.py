"""Sends a Messages request, streamed or whole, checks the wire rules that clients rely on, and returns the message."""

import json

import jiter

PATH = "/v1/messages"
FIND = {
    "name": "find",
    "description": "Look it up.",
    "input_schema": {"type": "object", "properties": {"q": {"type": "string"}}},
}


def body_for(turns, **fields):
    turns = [user(turns)] if isinstance(turns, str) else turns
    return {"model": "claude-sonnet-4-5", "max_tokens": 4096, "messages": turns} | fields


def user(*blocks):
    return {"role": "user", "content": [text(block) if isinstance(block, str) else block for block in blocks]}


def assistant(*blocks):
    return user(*blocks) | {"role": "assistant"}


def text(words):
    return {"type": "text", "text": words}


def result(block, content="RESULT", **fields):
    return {"type": "tool_result", "tool_use_id": block["id"], "content": content} | fields


def answered(message, *more_blocks):
    """The two turns with which a client goes on after a reply's calls."""
    results = [result(block) for block in message["content"] if block["type"] == "tool_use"]
    return [assistant(*message["content"]), user(*results, *more_blocks)]


def kinds(message):
    return [block["type"] for block in message["content"]]


def send(http, turns, headers=None, **fields):
    return http.post(PATH, json=body_for(turns, **fields), headers=headers)


def create(http, turns, headers=None, **fields):
    response = send(http, turns, headers, **fields)
    assert response.status_code == 200, f"{response.status_code} {response.text[:300]}"
    return fold(events(response.text)) if fields.get("stream") else response.json()


def render(http, turns, headers=None, **fields):
    headers = {"anthropic-version": "2023-06-01"} | (headers or {})
    response = http.post("/v1/render", json=body_for(turns, **fields), headers=headers)
    assert response.status_code == 200, f"{response.status_code} {response.text[:300]}"
    return response.json()["text"]


def events(stream_text):
    """The SDKs drop a frame that doesn't name its event."""
    found = []
    for frame in filter(None, stream_text.split("\n\n")):
        name, data = frame.split("\n")
        found.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {found[-1]['type']}"
    return found


def fold(stream):
    start, *block_events, ending, stop = (event for event in stream if event["type"] != "ping")
    assert [start["type"], ending["type"], stop["type"]] == ["message_start", "message_delta", "message_stop"], stop
    content, block, partial_json = [], None, ""
    for event in block_events:
        assert event["index"] == len(content), "blocks are numbered without gaps, and don't overlap"
        if event["type"] == "content_block_start":
            assert block is None
            block, partial_json = dict(event["content_block"]), ""
        elif event["type"] == "content_block_stop":
            if block["type"].endswith("tool_use"):
                block["input"] = json.loads(partial_json)
            content.append(block)
            block = None
        elif event["delta"]["type"] == "input_json_delta":
            partial_json += event["delta"]["partial_json"]
            jiter.from_json(partial_json.encode(), partial_mode=True)  # As the Python SDK does after each delta.
        elif event["delta"]["type"] == "citations_delta":
            block.setdefault("citations", []).append(event["delta"]["citation"])
        elif event["delta"]["type"] == "compaction_delta":
            block |= event["delta"] | {"type": "compaction"}
        else:
            assert not block.get("signature"), "a signature comes once, as the last delta"
            field = event["delta"]["type"].removesuffix("_delta")
            block[field] += event["delta"][field]
    assert block is None and start["message"]["content"] == []
    closing = {name: value for name, value in ending.items() if name not in ("type", "delta")}
    return start["message"] | ending["delta"] | closing | {"content": content}


def error_of(response, status=400, kind="invalid_request_error"):
    """The message of a refusal in Anthropic's shape."""
    assert response.status_code == status, f"{response.status_code} {response.text[:300]}"
    message = response.json()["error"]["message"]
    request_id = response.headers["request-id"]
    assert response.json() == {"type": "error", "error": {"type": kind, "message": message}, "request_id": request_id}
    return message
