"""The playground in a real browser."""

import json
import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import Error, expect

from tests.support import servers, wire
from tests.support.harmony import NEXT, call, final, think
from tests.support.hosted import browse
from tests.support.responses import create, results
from tests.support.scripted_engine import CACHED_TOKENS

pytestmark = pytest.mark.slow
HTML = """<img src=x onerror="document.title='hit'"><script>document.title='hit'</script><b>bold</b> &amp;"""


def say(page, text):
    page.locator("#message").fill(text)
    page.keyboard.press("Enter")


def ended_turn(page, number=1):
    turn = page.locator("#turns .turn").nth(number - 1)
    expect(turn.get_by_role("button", name="Retry")).to_be_visible()
    return turn


def blocks(scope):
    """Each block's title and text."""
    titles = scope.locator(".item-title").all_text_contents()
    return list(zip(titles, scope.locator(".item-body").all_text_contents(), strict=True))


def strip_texts(scope):
    return scope.locator(".strip .run").all_text_contents()


def joined(scope, selector):
    return "".join(scope.locator(selector).all_text_contents())


def inspect(page, *bodies):
    page.get_by_role("link", name="Inspect").click()
    for label, body in zip(["Body A", "Body B"], [*bodies, ""], strict=False):
        page.get_by_label(label).fill(body if isinstance(body, str) else json.dumps(body))
    page.get_by_role("button", name="Show prompt").click()
    expect(page.locator("#inspect-result")).to_have_attribute("aria-busy", "false")
    return page.locator("#inspect-result")


def test_a_tool_loop_by_keyboard_shows_the_exact_tokens(page, engine):
    first = think("Ask the tool. 🦩") + call("get_weather", '{"city":"Münster"}')
    play = engine.stage(first, final("It rains."))
    page.get_by_label("Instructions").fill("Be brief.")
    page.get_by_label("Effort").select_option("high")
    page.locator("[name=tools]").fill(json.dumps(wire.tools("responses", "get_weather")))
    page.get_by_label("Tool choice").select_option(label="get_weather")
    say(page, f"{play.marker} Weather?")

    turn = ended_turn(page)
    assert blocks(turn)[1:] == [("Reasoning", "Ask the tool. 🦩"), ("Call", '{"city":"Münster"}')]
    assert "Be brief." in play.prompts[0] and "Reasoning: high" in play.prompts[0]
    assert strip_texts(turn) == [play.prompts[0], first]
    output = turn.get_by_label("Output tokens")
    assert joined(output, ".reasoning") == "Ask the tool. 🦩" and joined(output, ".call") == '{"city":"Münster"}'
    assert output.locator(".control").last.text_content() == "<|call|>"
    assert turn.locator(".token.shaded").count() == CACHED_TOKENS
    expect(turn).to_contain_text("first token")

    expect(page.get_by_label("Result of get_weather")).to_be_focused()
    page.keyboard.type("Rain")
    page.keyboard.press("Enter")
    turn = ended_turn(page, 2)
    assert blocks(turn) == [("Result", "Rain"), ("Assistant", "It rains.")]
    assert strip_texts(turn)[0] == play.prompts[1] and play.prompts[1].startswith(play.prompts[0] + first)
    assert joined(turn.get_by_label("Prompt tokens"), ".reasoning") == "Ask the tool. 🦩"
    forced, free = (request["sampling_params"] for request in play.requests)
    assert forced != free

    turn.get_by_role("button", name="Compare").click()
    expect(page.locator(".verdict")).to_contain_text("B starts with all of A")


def test_text_streams_and_can_be_stopped_retried_and_continued(page, engine):
    play = engine.stage(final("One two three four."), hold_after=5, pause=0.002)
    say(page, play.marker)
    expect(page.locator(".item.text .item-body")).to_have_text("One two")
    page.keyboard.press("Escape")
    expect(ended_turn(page)).to_contain_text("Stopped.")
    servers.eventually(lambda: play.aborts == 1)

    play.release()
    say(page, "Go on.")
    ended_turn(page, 2).get_by_role("button", name="Retry").click()
    turn = ended_turn(page, 2)
    assert blocks(turn) == [("User", "Go on."), ("Assistant", "One two three four.")]
    assert "One two<|end|>" in play.prompts[1] and play.prompts[1:] == [play.prompts[1]] * 2
    expect(turn).to_contain_text("tokens/s")
    assert page.locator("#turns .turn").count() == 2


def test_a_refusal_is_in_the_servers_words_and_a_retry_takes_the_new_settings(page, engine, server):
    play = engine.stage(final("[]"))
    schema = {"type": "array", "uniqueItems": True}
    text = {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}}
    refusal = wire.error_of(server.http.post("/v1/responses", json={"input": "Hi.", "text": text}))

    page.get_by_label("Answer schema").fill("{oops")
    say(page, play.marker)
    expect(page.get_by_role("alert")).to_contain_text("Answer schema: this is not JSON")
    expect(page.locator("#message")).to_have_value(play.marker)

    page.get_by_label("Answer schema").fill(json.dumps(schema))
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_have_text(f"{refusal['message']}400 · invalid_request · {refusal['param']}")

    page.get_by_label("Answer schema").fill('{"type": "array"}')
    page.get_by_role("button", name="Retry").click()
    assert blocks(ended_turn(page)) == [("User", play.marker), ("Assistant", "[]")]
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_turn_that_fails_midway_keeps_its_text_and_stays_out_of_the_history(page, engine):
    failing, later = engine.stage(final("One two three."), die_after=5), engine.stage(final("Fine."))
    say(page, failing.marker)
    turn = ended_turn(page)
    assert blocks(turn)[1] == ("Assistant", "One two")
    expect(turn.get_by_role("alert")).to_contain_text("server_error")
    say(page, later.marker)
    ended_turn(page, 2)
    assert failing.marker not in later.prompts[0]


def test_html_stays_text_in_every_view(page, engine):
    play = engine.stage(think(HTML) + call("made_up", json.dumps(HTML)), final(HTML))
    page.locator("[name=tools]").fill(json.dumps(wire.tools("responses", "find")))
    say(page, f"{play.marker} <|end|>{HTML}")
    turn = ended_turn(page)
    assert turn.locator(".repair-mark").first.get_attribute("data-label") == "undeclared_tool"
    expect(turn.locator(".repairs")).to_contain_text("undeclared_tool The model called a tool")
    assert (
        joined(turn.get_by_label("Prompt tokens"), ".control").count("<|end|>") == play.prompts[0].count("<|end|>") - 1
    )

    page.get_by_label("Result of made_up").fill(HTML)
    page.keyboard.press("Enter")
    assert blocks(ended_turn(page, 2)) == [("Result", HTML), ("Assistant", HTML)]
    page.get_by_role("link", name="Open stored").last.click()
    expect(page.locator("#stored .item.text .item-body")).to_have_text(HTML)
    expect(inspect(page, {"input": HTML}, {"model": "<b>x</b>", "input": "a"})).to_contain_text(
        "'<b>x</b>' is not served"
    )

    assert page.locator("main :is(img, script, b)").count() == 0 and page.title() == "Descant playground"
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")


def test_hosted_tools_are_those_of_the_server_and_each_generation_has_its_tokens(page, engine, desk):
    add = '<|channel|>commentary to=mcp.add <|constrain|>json<|message|>{"a": 1, "b": 2}<|call|>'
    play = engine.stage(browse("search", query="Oslo"), add, final("Three."))
    expect(page.get_by_label("Python", exact=True)).to_be_hidden()
    page.get_by_label("Web search").check()
    page.get_by_label("MCP server").fill(desk.url)
    say(page, play.marker)
    turn = ended_turn(page)
    assert [title for title, _ in blocks(turn)] == ["User", "MCP tools", "Web", "Approval needed"]
    assert strip_texts(turn)[::2] == play.prompts and len(play.prompts) == 2

    expect(page.get_by_label("Run add?")).to_have_value("Approve")
    page.get_by_role("button", name="Send answer").click()
    turn = ended_turn(page, 2)
    assert blocks(turn) == [("Approval", "Approved"), ("MCP call", '{"a": 1, "b": 2}'), ("Assistant", "Three.")]
    expect(turn.locator(".item-result")).to_have_text("3")


def test_calls_of_every_kind_are_answered_together(page, engine):
    arguments = {"shell": {"commands": ["ls"]}, "local_shell": {"command": ["ls"]}, "note": {}}
    calls = [call(name, json.dumps(arguments[name]), end="") for name in arguments]
    play = engine.stage(NEXT.join(calls) + "<|call|>", final("Done."))
    tools = [{"type": "shell"}, {"type": "local_shell"}, {"type": "custom", "name": "note"}]
    page.locator("[name=tools]").fill(json.dumps(tools))
    say(page, play.marker)
    for number, field in enumerate(ended_turn(page).get_by_label("Result of").all()):
        field.fill(f"result {number}")
    page.keyboard.press("Enter")
    assert blocks(ended_turn(page, 2))[-1] == ("Assistant", "Done.")
    assert re.findall(r"result \d", play.prompts[1]) == ["result 0", "result 1", "result 2"]


def test_a_call_can_be_left_unanswered(page, engine):
    play, later = engine.stage(think() + call("find", "{}")), engine.stage(final("Fine."))
    page.locator("[name=tools]").fill(json.dumps(wire.tools("responses", "find")))
    say(page, play.marker)
    ended_turn(page)
    say(page, later.marker)
    assert blocks(ended_turn(page, 2))[-1] == ("Assistant", "Fine.")
    expect(page.get_by_label("Result of")).to_have_count(0)


def test_one_click_runs_an_example(page):
    for title, prompted in ("Call a tool", "get_weather"), ("Follow a schema", '"capital"'):
        page.get_by_role("button", name=title).click()
        turn = ended_turn(page)
        assert blocks(turn)[-1] == ("Assistant", "Hello.") and prompted in strip_texts(turn)[0]
        page.get_by_role("button", name="New chat").click()


def test_a_copied_request_sends_the_same_prompt(page, engine):
    play = engine.stage(final("Yes."))
    tool = {"type": "function", "name": "find", "strict": False, "parameters": {"type": "object", "default": None}}
    page.locator("[name=tools]").fill(json.dumps([tool]))
    say(page, f'{play.marker} It\'s "$(echo no)" `true` \\n\n\t🦩')
    turn = ended_turn(page)
    for language, runner in ("curl", ["sh", "-c"]), ("Python", [sys.executable, "-c"]):
        turn.get_by_role("button", name=f"Copy as {language}").click()
        expect(page.get_by_text("Copied to the clipboard.")).to_be_visible()
        code = page.evaluate("navigator.clipboard.readText()")
        page.keyboard.press("Escape")
        assert "none" not in code
        ran = subprocess.run([*runner, code], env={"KEY": "none", "PATH": os.environ["PATH"]}, capture_output=True)
        assert b"Yes." in ran.stdout, ran.stderr
    assert play.prompts == [play.prompts[0]] * 3


def test_inspect_reads_each_api_and_finds_where_two_prompts_part(page, server):
    question = [{"role": "user", "content": "Hi."}]
    bodies = {
        "Chat Completions": {"messages": question},
        "Responses": {"input": "Hi."},
        "Messages": {"system": "Be brief.", "messages": question},
    }
    for api, body in bodies.items():
        result = inspect(page, body)
        expect(result).to_contain_text(f"read as {api}")
        assert strip_texts(result) == [wire.post(server.http, "/v1/render", **body).json()["text"]]
    expect(inspect(page, bodies["Chat Completions"], bodies["Responses"])).to_contain_text("The prompts are the same.")
    expect(inspect(page, "{oops").get_by_role("alert")).to_contain_text("invalid_json")
    page.get_by_label("Read as Anthropic Messages").check()
    expect(inspect(page, {"messages": question})).to_contain_text("read as Messages")


def test_prompts_that_fill_the_context_open_where_they_part(page, server):
    cat, dog = ({"input": " a" * 60_000 + word + " b" * 60_000} for word in (" cat", " dog"))
    ids = [wire.post(server.http, "/v1/render", **body).json()["ids"] for body in (cat, dog)]
    shared = next(position for position, (a, b) in enumerate(zip(*ids, strict=True)) if a != b)
    result = inspect(page, cat, dog)
    expect(result).to_contain_text(f"The prompts part after {shared:,} tokens.")
    assert result.locator(".highlighted").all_text_contents() == [" cat", " dog"]
    shown = result.locator(".token").count()
    result.get_by_role("button", name="before").first.click()
    assert shown < result.locator(".token").count() < 10_000


def test_a_stored_response_opens_by_its_id_with_the_prompt_that_it_had(page, engine, server):
    play = engine.stage(think() + call("find", '{ "a":1 }'), final("Found."))
    settings = {"instructions": "Be brief.", "tools": wire.tools("responses", "find"), "reasoning": {"effort": "low"}}
    history = [{"role": "user", "content": f"Note {number}."} for number in range(120)]
    first = create(server.http, [*history, {"role": "user", "content": play.marker}], **settings)
    second = create(server.http, results(first), previous_response_id=first["id"], **settings)

    page.get_by_role("link", name="Stored").click()
    page.get_by_label("Response id").fill("resp_unknown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("404")
    page.get_by_label("Response id").fill(second["id"])
    page.keyboard.press("Enter")
    stored = page.locator("#stored .turn")
    expect(stored.locator(".item")).to_have_count(126)
    assert blocks(stored)[-3:] == [("Call", '{ "a":1 }'), ("Result", "RESULT"), ("Assistant", "Found.")]
    assert strip_texts(stored) == [play.prompts[1]]
    page.get_by_role("link", name="Previous response").click()
    expect(stored.locator(".item")).to_have_count(124)


def test_a_narrow_screen_follows_the_text_and_never_scrolls_sideways(page, engine):
    page.set_viewport_size({"width": 340, "height": 600})
    play = engine.stage(final("x" * 300 + "\nline" * 40), step=8)
    say(page, play.marker)
    expect(ended_turn(page).get_by_role("button", name="Retry")).to_be_in_viewport()
    boxes = page.locator("html, #scroller, #composer")
    assert boxes.evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)") == [0, 0, 0]


def test_a_wrong_key_is_asked_for_again_and_a_right_one_outlives_a_reload(page):
    page.evaluate("sessionStorage.clear()")
    page.reload()
    page.locator("[name=key]").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("invalid_api_key")
    page.locator("[name=key]").fill("none")
    page.keyboard.press("Enter")
    expect(page.locator("#server-state")).to_have_text("gpt-oss")
    page.get_by_label("Instructions").fill("Be brief.")
    page.reload()
    expect(page.locator("#server-state")).to_have_text("gpt-oss")
    expect(page.get_by_label("Instructions")).to_have_value("Be brief.")


def test_it_says_that_the_model_is_loading_and_goes_on_when_it_is_ready(tab, engine):
    """On a server with the default flags, so with no key and no hosted tools."""
    engine.stop()
    with servers.started(*servers.attach_flags(engine)) as server:
        try:
            server.wait_until_up("/v1/models")
            tab.goto(server.url)
            expect(tab.locator("#server-notice")).to_contain_text("The model is still loading")
        finally:
            engine.start()
        expect(tab.locator("#server-state")).to_have_text("gpt-oss")
        expect(tab.locator("#server-notice")).to_be_hidden()
        expect(tab.get_by_text("This server has none.")).to_be_visible()
