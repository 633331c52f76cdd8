"""Each format through every API, with its citations and images."""

import contextlib
import itertools
import json
import random
import re
from unittest.mock import ANY

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from runtime.limits import MAX_DOCUMENTS, MAX_IMAGES
from tests.support import llama, messages, o200k, servers, templates, wire
from tests.support.every_format import SETUPS
from tests.support.mutations import full_bodies, mutations
from tests.support.pictures import ImageHost, data_url, picture
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.slow

TEXT, ARGUMENTS = "Münster: 静夜思 🦩, {100%}", '{"q": "Münster 🦩"}'
RED, GREEN, BLUE = map(picture, ("red", "green", "blue"))
BY_LABEL = {setup.label: setup for setup in SETUPS}
# Each of these is served as a vision model, with this placeholder.
PLACEHOLDERS = {llama.model_folder: "<|image|>", templates.sentencepiece_folder: "<start_of_image>"}
VISION = [BY_LABEL["json"], BY_LABEL["sentencepiece"]]


@pytest.fixture(scope="module")
def host():
    with ImageHost({"/green.png": GREEN}) as running:
        yield running


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    (folder / "blue.png").write_bytes(BLUE)
    return folder


def with_vision(source, folder):
    for file in source.iterdir():
        if file.name != "config.json":
            (folder / file.name).symlink_to(file)
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"vision_config": {}}))
    return folder


@pytest.fixture(scope="module")
def serving(engine, server, host, pictures, tmp_path_factory):
    """Gives a setup's engine and client. Setups with one model folder share them."""
    running = {o200k.model_folder: (engine, server.http)}
    with contextlib.ExitStack() as stack:

        def serve(setup):
            if setup.folder not in running:
                folder = setup.folder()
                folder = (
                    with_vision(folder, tmp_path_factory.mktemp("model")) if setup.folder in PLACEHOLDERS else folder
                )
                scripted = stack.enter_context(ScriptedEngine(folder))
                flags = "--image-host", host.authority, "--image-folder", pictures
                running[setup.folder] = scripted, stack.enter_context(servers.attached(scripted, *flags)).http
            return running[setup.folder]

        yield serve


def stage(engine, *scripts, **options):
    """Each script is ended with a stop token, unless it has one."""
    stops = json.loads((engine.model_folder / "generation_config.json").read_text())["eos_token_id"]
    stop = stops[-1] if isinstance(stops, list) else stops
    return engine.stage(*([*engine.encode(script), stop] for script in scripts), **options)


def options(setup, mode):
    return {"tools": wire.tools(mode, "find"), "tool_prompt_format": setup.tool_prompt_format}


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_an_answer_and_a_call_are_the_same_in_every_mode_and_batching(serving, setup):
    engine, http = serving(setup)
    prompts = set()
    for mode, step in zip(wire.MODES * 2, [1, 1, 1, 1, 99, 3, 2, 99], strict=True):
        play = stage(engine, setup.answer % TEXT, step=step)
        assert wire.ask(http, mode, play.marker, **options(setup, mode)) == wire.Reply("", TEXT, [], "stop", ANY)
        prompts.add(play.prompts[0].replace(play.marker, ""))
        play = stage(engine, setup.call % ARGUMENTS, step=step)
        reply = wire.ask(http, mode, play.marker, **options(setup, mode))
        assert reply == wire.Reply("", "", [("find", ARGUMENTS)], "tool_calls", ANY)
        has_grammar = "ebnf" in play.requests[0]["sampling_params"]
        assert has_grammar == mode.startswith("responses"), "there, a function without `strict` is enforced"
    assert len(prompts) == 1


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_a_tool_result_follows_the_exact_tokens_of_its_call(serving, setup):
    engine, http = serving(setup)
    play = stage(engine, setup.call % ARGUMENTS, setup.answer % TEXT, turn_mark="RESULT")
    question = {"role": "user", "content": play.marker}
    message = wire.ask(http, "chat", [question], **options(setup, "chat")).raw["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "RESULT"}
    assert wire.ask(http, "chat-stream", [question, message, result], **options(setup, "chat")).text == TEXT
    first = wire.ask(http, "responses-stream", [question], **options(setup, "responses")).raw
    result = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "RESULT"}
    second = wire.ask(http, "responses", [result], previous_response_id=first["id"], **options(setup, "responses"))
    assert second.text == TEXT
    assert play.prompts[1] == play.prompts[3] and play.prompts[1].startswith(play.prompts[0])
    assert ARGUMENTS in play.prompts[1]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_a_messages_loop_has_the_exact_prefix_through_reminders(serving, setup, stream):
    engine, http = serving(setup)
    play = stage(engine, *[setup.call % ARGUMENTS] * 3, setup.answer % TEXT, turn_mark=ARGUMENTS, step=3)
    fields = {"tools": [messages.FIND], "tool_prompt_format": setup.tool_prompt_format, "stream": stream}
    reminder = "<system-reminder>Mind the time.</system-reminder>"
    instruction = {"role": "system", "content": reminder}
    turns = [messages.user(play.marker), instruction]
    for blocks, later_turns in ([reminder], []), ([], [instruction]), ([], []):
        message = messages.create(http, turns, system="Be brief.", **fields)
        assert message["content"][-1]["input"] == json.loads(ARGUMENTS)
        turns += [*messages.answered(message, *blocks), *later_turns]
    assert messages.create(http, turns, system="Be brief.", **fields)["content"] == [messages.text(TEXT)]
    for before, after in itertools.pairwise(play.prompts):
        assert after.startswith(before) and ARGUMENTS in after.removeprefix(before)
    assert play.prompts[-1].count("Mind the time.") == 3


@pytest.mark.parametrize("setup", VISION, ids=str)
def test_the_images_of_a_messages_question_and_result_reach_the_engine(serving, host, setup):
    engine, http = serving(setup)
    play = stage(engine, setup.answer % "Two.")
    red = {"type": "base64", "media_type": "image/png", "data": data_url(RED).partition(",")[2]}
    green = {"type": "url", "url": f"{host.url}/green.png"}
    use = {"type": "tool_use", "id": "c", "name": "find", "input": {}}
    question = messages.user({"type": "image", "source": red}, play.marker)
    result = messages.user(messages.result(use, [{"type": "image", "source": green}]))
    messages.create(http, [question, messages.assistant(use), result])
    assert play.requests[0]["image_data"] == [data_url(RED), data_url(GREEN)]
    assert play.prompts[0].count(PLACEHOLDERS[setup.folder]) == 2


@pytest.mark.parametrize("mode", wire.MODES)
@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_tool_choice_is_sent_as_a_grammar_and_none_returns_no_call(serving, setup, mode):
    engine, http = serving(setup)
    play = stage(engine, setup.call % ARGUMENTS, step=9)
    assert wire.ask(http, mode, play.marker, tool_choice="none", **options(setup, mode)).calls == []
    assert wire.ask(http, mode, play.marker, tool_choice="required", **options(setup, mode)).calls
    assert "find" in play.requests[-1]["sampling_params"]["ebnf"]


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_logprobs_spell_the_answer(serving, setup):
    engine, http = serving(setup)
    marker = stage(engine, setup.answer % TEXT).marker
    whole = wire.ask(http, "chat", marker, logprobs=True, **options(setup, "chat")).raw["choices"][0]["logprobs"]
    chunks = wire.ask(http, "chat-stream", marker, logprobs=True, **options(setup, "chat")).raw
    parts = [chunk["choices"][0].get("logprobs") for chunk in chunks]
    assert [entry for part in parts if part for entry in part["content"]] == whole["content"]
    assert b"".join(bytes(entry["bytes"]) for entry in whole["content"]).decode() == TEXT


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_plain_completions_come_out_in_whole_characters(serving, setup):
    engine, http = serving(setup)
    response = wire.post(http, "/v1/completions", prompt=stage(engine, TEXT).marker, max_tokens=99, stream=True)
    assert "".join(chunk["choices"][0]["text"] for chunk in wire.events(response)) == TEXT


def test_llamas_options_reach_the_prompt_on_both_apis(serving):
    _, http = serving(BY_LABEL["json"])
    turns = [{"role": "system", "content": "Use {{ function_description }}."}, {"role": "user", "content": "Hi."}]
    for mode in "chat", "responses":
        variants = {}, {"tool_prompt_format": "python_list"}, {"system_message_behavior": "replace"}
        bodies = (wire.request_for(mode, turns, tools=wire.tools(mode, "find"), **each)[1] for each in variants)
        assert len({wire.post(http, "/v1/render", **body).json()["text"] for body in bodies}) == 3


@pytest.mark.parametrize("setup", [BY_LABEL["command3"], BY_LABEL["command4"]], ids=str)
def test_citations_are_annotations_in_every_mode(serving, setup):
    engine, http = serving(setup)
    marker = stage(engine, setup.answer % "🦩 is <co>pink</co: 0:[0,1]> and <co>tall</co: 0:[1]>.").marker
    documents = [{"id": "a", "data": {"title": "Birds", "url": "https://birds.example"}}, "They are tall."]
    chat, chunks, *responses = (wire.ask(http, mode, marker, documents=documents) for mode in wire.MODES)
    state = ChatCompletionStreamState()
    for chunk in chunks.raw:
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk))
    completions = ChatCompletion.model_validate(chat.raw), state.get_final_completion()
    found = [[each.url_citation.model_dump() for each in one.choices[0].message.annotations] for one in completions]
    found += [reply.raw["output"][-1]["content"][0]["annotations"] for reply in responses]
    for annotations in found:
        assert [
            (chat.text[each["start_index"] : each["end_index"]], each["title"], each["url"]) for each in annotations
        ] == [
            ("pink", "Birds", "https://birds.example"),
            ("pink", "doc_1", "document:doc_1"),
            ("tall", "doc_1", "document:doc_1"),
        ]
    assert wire.error_of(wire.send(http, "chat", marker, documents=[""] * (MAX_DOCUMENTS + 1)))["param"] == "documents"


def content(mode, *parts):
    """A part with a colon is an image's URL."""

    def part(value):
        if mode.startswith("chat"):
            return (
                {"type": "image_url", "image_url": {"url": value}} if ":" in value else {"type": "text", "text": value}
            )
        return {"type": "input_image", "image_url": value} if ":" in value else {"type": "input_text", "text": value}

    return [{"role": "user", "content": list(map(part, parts))}]


@pytest.mark.parametrize("mode", wire.MODES)
@pytest.mark.parametrize("setup", VISION, ids=str)
def test_images_reach_the_engine_in_order_as_data_beside_their_placeholders(serving, host, pictures, setup, mode):
    engine, http = serving(setup)
    play, mark = stage(engine, setup.answer % "Three."), PLACEHOLDERS[setup.folder]
    parts = data_url(RED), "then", f"{host.url}/green.png", (pictures / "blue.png").as_uri(), play.marker
    assert wire.ask(http, mode, content(mode, *parts)).text == "Three."
    assert play.requests[0]["image_data"] == [data_url(each) for each in (RED, GREEN, BLUE)]
    assert f"{mark}then{mark}{mark}{play.marker}" in play.prompts[0]
    assert play.requests[0]["text"] == play.prompts[0], "from ids alone, SGLang would leave out an image's frame"


@pytest.mark.parametrize("mode", wire.MODES)
def test_an_image_that_cannot_be_used_is_refused_before_the_stream_opens(serving, server, mode):
    _, http = serving(VISION[0])
    with ImageHost({"/red.png": RED}) as unlisted:
        error = wire.error_of(wire.send(http, mode, content(mode, f"{unlisted.url}/red.png")))
        assert error["code"] == "invalid_image" and not unlisted.requested
    too_many = content(mode, *[data_url(RED)] * (MAX_IMAGES + 1))
    assert f"at most {MAX_IMAGES}" in wire.error_of(wire.send(http, mode, too_many))["message"]
    assert "text only" in wire.error_of(wire.send(server.http, mode, content(mode, data_url(RED))))["message"]


def test_render_shows_a_placeholder_and_fetches_nothing(serving, host):
    _, http = serving(VISION[0])
    rendered = wire.post(http, "/v1/render", messages=content("chat", "See", f"{host.url}/unfetched.png")).json()
    assert "See<|image|>" in rendered["text"] and "/unfetched.png" not in host.requested


@pytest.mark.parametrize("setup", [BY_LABEL[label] for label in ("harmony", "json", "command4", "qwen3")], ids=str)
def test_no_spoiled_value_in_a_full_request_is_a_server_error(serving, setup):
    """Schemathesis seldom gets past the first check that a schema can't express."""
    _, http = serving(setup)
    for path, body in full_bodies(setup in VISION, setup.format_name == "command4").items():
        wire.post(http, path, **body)
        for spoiled in random.Random(setup.label).sample(list(mutations(body)), 100):
            response = http.post(path, json=spoiled)
            assert response.status_code < 500 and not re.search("server_error|api_error", response.text), spoiled
