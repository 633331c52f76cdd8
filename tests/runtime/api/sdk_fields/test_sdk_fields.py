"""Every field in the newest `openai` and `anthropic` types works, is a harmless hint, or is refused.

Each API has a table beside this file. A line is a verdict, an object (`.` is the request) and some of its fields. A
line without fields is about a whole kind of object, and a kind whose fields are listed works. `list_fields.py` says
how both are named.

- `works`: it is read. What it holds has to be sorted too, unless a `*` says that it is taken whole.
- `hint`: it changes nothing, and a client loses nothing that it relies on. The engine gets the same request.
- `refused`: it is a 400 that names it.
"""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.clients.installs import installed
from tests.clients.snippets import NEWEST_OPENAI
from tests.support import servers
from tests.support.harmony import final
from tests.support.tools import McpServer, browser_tools, path_with_bubblewrap

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent
APIS = {
    "chat": ["/v1/chat/completions", "openai.types.chat.completion_create_params.CompletionCreateParamsStreaming"],
    "completions": ["/v1/completions", "openai.types.completion_create_params.CompletionCreateParamsStreaming"],
    "responses": [
        "/v1/responses",
        "openai.types.responses.response_create_params.ResponseCreateParamsStreaming",
        "openai.types.responses.response_compact_params.ResponseCompactParams",
        "openai.types.responses.input_token_count_params.InputTokenCountParams",
        "openai.types.responses.responses_client_event_param.ResponseCreate",
    ],
    "messages": [
        "/v1/messages",
        "anthropic.types.beta.message_create_params.MessageCreateParamsStreaming",
        "anthropic.types.beta.message_count_tokens_params.MessageCountTokensParams",
        "anthropic.types.message_create_params.MessageCreateParamsStreaming",
    ],
}
REFUSED_AS = {
    "<mcp>.connector_id": "a connector",
    "<mcp>.tunnel_id": "a tunnel",
    "<input_image>.file_id": "without image_url",
    "<allowlist>": "network_policy",
    "<enabled>.token": "resumption",
}
"""What a refusal says, where that is not the field's own name."""
each_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture(scope="module")
def hosting(engine):
    """Every tool is on, since the fields of one that is off are not looked at."""
    with McpServer(browser_tools) as browser:
        flags = "--python-sandbox", "--mcp-host", browser.host, "--tool-server", browser.host
        with servers.attached(engine, *flags, env=path_with_bubblewrap()) as server:
            yield server.http


@functools.cache
def sdk_fields(api):
    """SGLang pins an old `openai`, so the newest is in a folder of its own."""
    command = sys.executable, FOLDER / "list_fields.py", *APIS[api][1:]
    environment = os.environ | {"PYTHONPATH": "" if api == "messages" else str(installed(NEWEST_OPENAI))}
    return json.loads(subprocess.check_output(command, env=environment))


def table(api):
    verdicts = {}
    for line in (FOLDER / f"{api}.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        verdict, holder, *fields = line.split()
        assert verdict in ("works", "hint", "refused"), line
        if fields and holder.endswith(">"):
            verdicts.setdefault(holder, "works")
        for name in [f"{holder}.{field}".lstrip(".") for field in fields] or [holder]:
            verdicts[name.removesuffix("*")] = "whole" if name.endswith("*") else verdict
    return verdicts


def with_verdict(api, wanted):
    return {name: sdk_fields(api)[name] for name, verdict in table(api).items() if verdict == wanted}


def outcome(http, api, play, body):
    """What the engine was asked, or else the refusal."""
    question = {"role": "user", "content": play.marker}
    marked = {"completions": {"prompt": play.marker}, "responses": {"instructions": play.marker}}.get(api)
    body = body | (marked or {"messages": [question, *body["messages"]]}) | {"model": "default", "stream": False}
    response = http.post(APIS[api][0], json=body)
    if response.status_code != 200:
        return response.status_code, response.json()["error"]["message"]
    return 200, (play.prompts[-1], play.requests[-1]["sampling_params"])


@each_api
def test_every_field_is_sorted(api):
    verdicts = table(api)
    read = {"", *(name for name, verdict in verdicts.items() if verdict == "works")}
    reachable = {name for name, field in sdk_fields(api).items() if read & set(field["holders"])}
    unsorted, gone = sorted(reachable - verdicts.keys()), sorted(verdicts.keys() - reachable)
    assert not unsorted, f"sort these in {api}.txt: {' '.join(unsorted)}"
    assert not gone, f"the SDK has none of these: {' '.join(gone)}"


@each_api
def test_a_hint_changes_nothing(engine, hosting, api):
    ask = functools.partial(outcome, hosting, api, engine.stage(final("Yes."), step=9))
    hints = with_verdict(api, "hint")
    wrong = [name for name, field in hints.items() if ask(field["with"]) != ask(field["without"])]
    assert not wrong, " ".join(wrong)


@each_api
def test_a_refused_field_is_a_400(engine, hosting, api):
    ask = functools.partial(outcome, hosting, api, engine.stage(final("Yes."), step=9))
    wrong = {}
    for name, field in with_verdict(api, "refused").items():
        status, message = ask(field["with"])
        word = REFUSED_AS.get(name) or name.rpartition(".")[2].strip("<>")
        if status != 400 or word not in message:
            wrong[name] = status, message
    assert wrong == {}


@pytest.mark.parametrize(
    "tool", [{"type": "function", "name": "f"}, {"type": "custom", "name": "f"}, {"type": "shell"}]
)
def test_a_tool_that_only_programs_may_call_is_not_given_to_the_model(hosting, tool):
    def status(callers):
        body = {"input": "Hi.", "tools": [tool | {"allowed_callers": callers}]}
        return hosting.post("/v1/responses", json=body).status_code

    assert [status(["programmatic"]), status(["direct", "programmatic"])] == [400, 200]
