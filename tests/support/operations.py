"""Checks of the operator's routes that hold for a real engine, embedded or attached."""

from tests.support import wire

COMPLETIONS = "/v1/completions"


def check_operations(server):
    def cached_tokens():
        reply = wire.post(server.http, COMPLETIONS, prompt=list(range(2000, 2040)), max_tokens=1, priority=1)
        return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert server.status("/health_generate") == 200
    info = server.http.get("/server_info").json()
    assert "error" not in info, server.log()[-3000:]
    assert (info["version"], info["dtype"], info["tp_size"]) == ("0.5.23", "float32", 1)
    assert info["max_total_num_tokens"] == info["internal_states"][0]["memory_usage"]["token_capacity"]
    assert server.http.get("/model_info").json()["weight_version"] == "default"

    cached_tokens()
    assert cached_tokens() == 39
    assert server.http.post("/flush_cache?timeout=30").status_code == 200
    assert cached_tokens() == 0

    assert [card["parent"] for card in server.http.get("/v1/models").json()["data"]] == [None]
    refusal = wire.error_of(wire.send(server.http, "chat-stream", "Hi.", model="default:sql"), 404)
    assert "'sql' was requested, but LoRA is not enabled" in refusal["message"]

    body = {"prompt": [2000, 2001, 2002], "max_tokens": 2, "ignore_eos": True, "return_token_ids": True}
    (choice,) = wire.post(server.http, COMPLETIONS, echo=True, logprobs=2, **body).json()["choices"]
    first, *others = choice["logprobs"]["token_logprobs"]
    assert (first, len(others), len(choice["token_ids"])) == (None, 4, 2) and max(others) < 0
