"""The playground in a real browser."""

import json
import os
import random
import re
import subprocess
import sys

import pytest
from playwright.sync_api import Error, expect

from tests.support import data, o200k, servers, wire
from tests.support.harmony import NEXT, call, final, think
from tests.support.hosted import browse
from tests.support.responses import create, results, user
from tests.support.scripted_engine import CACHED_TOKENS, ScriptedEngine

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


def overflow(page, selector):
    return page.locator(selector).evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)")


def copied(page, scope, language):
    scope.get_by_role("button", name=f"Copy as {language}").click()
    expect(page.get_by_text("Copied to the clipboard.")).to_be_visible()
    code = page.evaluate("navigator.clipboard.readText()")
    page.keyboard.press("Escape")
    return code


def open_stored(page, response):
    page.get_by_role("link", name="Stored", exact=True).click()
    page.get_by_label("Response id").fill(response["id"])
    page.keyboard.press("Enter")
    expect(page.locator("#stored-result")).to_have_attribute("aria-busy", "false")
    return page.locator("#stored .turn")


def reload(page):
    page.reload()
    expect(page.locator("#server-state")).to_have_text("gpt-oss")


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
    page.locator(".item.text").click()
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


def test_a_double_click_sends_once_and_stops_nothing(page, engine):
    play = engine.stage(final("One two three four."), hold_after=5)
    page.locator("#message").fill(play.marker)
    page.get_by_role("button", name="Send").dblclick(delay=50)
    expect(page.locator(".item.text .item-body")).to_have_text("One two")
    play.release()
    assert blocks(ended_turn(page)) == [("User", play.marker), ("Assistant", "One two three four.")]


def test_a_refused_result_can_be_edited_or_left_behind(page, engine):
    play, later = engine.stage(call("find", "{}"), final("Found.")), engine.stage(final("Fine."))
    too_long = "7 " * o200k.CONTEXT
    page.locator("[name=tools]").fill(json.dumps(wire.tools("responses", "find")))
    say(page, play.marker)
    result = ended_turn(page).get_by_label("Result of find")
    result.evaluate("(field, text) => { field.value = text; field.form.requestSubmit(); }", too_long)
    expect(ended_turn(page, 2)).to_contain_text("context_length_exceeded")
    say(page, later.marker)
    assert blocks(ended_turn(page, 3))[-1] == ("Assistant", "Fine.")

    page.get_by_role("button", name="Edit").click()
    expect(page.locator("#message")).to_have_value(later.marker)
    page.get_by_role("button", name="Edit").click()
    assert result.input_value() == too_long
    result.fill("Short.")
    page.keyboard.press("Enter")
    assert blocks(ended_turn(page, 2)) == [("Result", "Short."), ("Assistant", "Found.")]


def test_a_named_tool_stays_chosen_while_it_is_edited(page):
    tools, choice = page.locator("[name=tools]"), page.get_by_label("Tool choice")

    def with_second_named(name):
        return json.dumps([{"type": "function", "name": "get"}, {"type": "function", "name": name}])

    tools.fill(with_second_named("find"))
    choice.select_option(label="find")
    for text in *map(with_second_named, ["", "get", "get_time"]), "[{", "", with_second_named("get_time"):
        tools.fill(text)
    expect(choice.locator(":checked")).to_have_text("get_time")


def test_a_schema_and_tools_are_taken_as_people_paste_them_and_sent_as_written(page, engine):
    schema = '{"type":"object","properties":{"b":{"maximum":9007199254740993},"2":{"default":1.0},"1":{}}}'
    named = f'{{"name":"card","strict":true,"schema":{schema}}}'
    of_chat = f'{{"type":"json_schema","json_schema":{named}}}'
    tools = [
        f'{{"type":"function","name":"find","parameters":{schema}}}',
        f'{{"type":"function","function":{{"name":"find","parameters":{schema}}}}}',
        f'{{"name":"find","input_schema":{schema}}}',
    ]
    for number, pasted in enumerate([schema, named, of_chat, f'{{"response_format":{of_chat}}}'], start=1):
        page.get_by_label("Answer schema").fill(pasted)
        page.locator("[name=tools]").fill(tools[number % 3])
        with page.expect_request("**/v1/responses") as sent:
            say(page, engine.stage(final("{}")).marker)
        assert f'"type":"function","name":"find","parameters":{schema}' in sent.value.post_data
        assert re.search(f'"name":"(answer|card)","schema":{re.escape(schema)},"strict"', sent.value.post_data)
        turn = ended_turn(page, number)
    assert "".join(copied(page, turn, "curl").split()).count(schema) == 2


def test_any_json_is_written_back_as_it_was_read(page):
    rng = random.Random(0)
    words = ["", "2", "10", "b", "__proto__", "constructor", 'a"b', "\\", "[{,: }]", "🦩\n"]
    leaves = [None, True, 0, -1.0, 1e22, 2**64 + 1, 0.1, *words]

    def value(depth):
        members = [value(depth - 1) for _ in range(rng.randrange(4) if depth else 0)]
        return rng.choice([rng.choice(leaves), members, {rng.choice(words): member for member in members}])

    values = [value(4) for _ in range(200)]
    rewrite = """async (texts) => {
      const { indentedJson, parseExactly } = await import("./playground/json.js");
      return texts.map((text) => indentedJson(parseExactly(text)));
    }"""
    written = page.evaluate(rewrite, [json.dumps(each) for each in values])
    assert written == [json.dumps(each, indent=2, ensure_ascii=False) for each in values]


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
    for number, prompt in (0, play.prompts[0]), (1, play.prompts[2]):
        page.get_by_role("link", name="Chat").click()
        page.get_by_role("link", name="Open stored").nth(number).click()
        expect(page.locator("#stored .run")).to_have_text(prompt)


def test_calls_of_every_kind_are_answered_together(page, engine):
    arguments = {"shell": {"commands": ["ls"]}, "local_shell": {"command": ["ls"]}, "note": {}}
    calls = [call(name, json.dumps(arguments[name]), end="") for name in arguments]
    play = engine.stage(NEXT.join(calls) + "<|call|>", final("Done."))
    tools = [{"type": "shell"}, {"type": "local_shell"}, {"type": "custom", "name": "note"}]
    page.locator("[name=tools]").fill(json.dumps(tools))
    say(page, play.marker)
    expect(ended_turn(page).get_by_label("Result of").first).to_be_focused()
    for number in range(3):
        page.keyboard.type(f"result {number}")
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
    expect(page.get_by_label("Result of")).to_be_hidden()


def test_an_example_runs_in_one_click_and_leaves_nothing_behind(page, engine):
    tools = json.dumps(wire.tools("responses", "mine"))
    page.get_by_label("Instructions").fill("Be brief.")
    page.locator("[name=tools]").fill(tools)
    for title, prompted in ("Call a tool", "get_weather"), ("Follow a schema", '"capital"'):
        page.get_by_role("button", name=title).click()
        turn = ended_turn(page)
        assert blocks(turn)[-1] == ("Assistant", "Hello.") and prompted in strip_texts(turn)[0]
        expect(page.get_by_label("Instructions")).to_have_value("Be brief.")
        page.get_by_role("button", name="New chat").click()
    expect(page.locator("#settings-in-use")).to_have_text("With instructions and tools")
    expect(page.locator("[name=tools]")).to_have_value(tools)

    play = engine.stage(call("get_weather", "{}"))
    say(page, play.marker)
    expect(ended_turn(page).get_by_label("Result of get_weather")).to_have_value("")
    assert "capital" not in play.prompts[0]


def test_a_copied_request_of_any_size_sends_the_same_prompt(page, engine, tmp_path):
    play = engine.stage(final("Yes."))
    tool = {"type": "function", "name": "find", "strict": False, "parameters": {"type": "object", "default": None}}
    page.locator("[name=tools]").fill(json.dumps([tool]))
    say(page, f'{play.marker} It\'s "$(echo no)" `true` \\n\nJSON\n\t🦩' + " understanding" * 10_000)
    turn = ended_turn(page)
    for language, runner in ("curl", "sh"), ("Python", sys.executable):
        code = copied(page, turn, language)
        assert "none" not in code and len(code) > 128 << 10
        (tmp_path / "code").write_text(code)
        environment = {"KEY": "none", "PATH": os.environ["PATH"]}
        ran = subprocess.run([runner, tmp_path / "code"], env=environment, capture_output=True)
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


def test_inspect_says_what_changed_also_where_it_cant_be_seen(page):
    changes = [
        (" 🦩", " 🦆", 'There A has "🦩" and B has "🦆". The first characters that differ are U+1F9A9 and U+1F986.'),
        (" \U00020000", " \U00020040", "U+20000 and U+20040"),
        (" a b", " a\u00a0b", r"\u{00A0}b"),
        (" red", " red and green", 'There B adds " and green".'),
    ]
    for first, second, said in changes:
        bodies = ({"input": f"Look:{text} there."} for text in (first, second))
        expect(inspect(page, *bodies).locator(".verdict")).to_contain_text(said)


def test_prompts_over_the_context_open_where_they_part_and_end_in_one_press(page, server):
    cat, dog = ({"input": " a" * 66_000 + word + " b" * 66_000 + " omega"} for word in (" cat", " dog"))
    rendered = [wire.post(server.http, "/v1/render", **body).json() for body in (cat, dog)]
    pairs = zip(*(prompt["ids"] for prompt in rendered), strict=True)
    shared = next(position for position, (a, b) in enumerate(pairs) if a != b)
    result = inspect(page, cat, dog)
    expect(result).to_contain_text(f"The prompts part after {shared:,} tokens.")
    expect(result).to_contain_text(
        f"Prompt B is too long, so the request would be refused. It has {rendered[1]['count']:,}"
    )
    assert result.locator(".highlighted").all_text_contents() == [" cat", " dog"]
    assert strip_texts(result) == [prompt["text"] for prompt in rendered]
    result.get_by_role("button", name="End").first.click()
    expect(result.locator(".token", has_text="omega")).to_be_in_viewport()
    assert result.locator(".token").count() < 15_000


def test_what_was_typed_outlasts_a_reload_and_another_views_inspect(page, server):
    page.locator("#message").fill("A draft.")
    inspect(page, '{"input": "First."}', '{"input": "Second."}')
    open_stored(page, create(server.http, "Stored.")).get_by_role("button", name="Inspect").click()
    expect(page.locator("#inspect-result")).to_contain_text("Stored.")
    page.get_by_role("button", name="Bring back").click()
    reload(page)
    expect(page.get_by_label("Body A")).to_have_value('{"input": "First."}')
    expect(page.get_by_label("Body B")).to_have_value('{"input": "Second."}')
    expect(page.locator("#message")).to_have_value("A draft.")


def test_a_stored_response_opens_by_its_id_with_the_prompt_that_it_had(page, engine, server):
    play = engine.stage(think() + call("find", '{ "a":1 }'), final("Found."))
    settings = {"instructions": "Be brief.", "tools": wire.tools("responses", "find"), "reasoning": {"effort": "low"}}
    create(server.http, [user("Another conversation.") | {"id": "msg_0"}])
    history = [user(f"Note {number}.") | {"id": f"msg_{number % 7}"} for number in range(120)]
    first = create(server.http, [*history, {"role": "user", "content": play.marker}], **settings)
    second = create(server.http, results(first), previous_response_id=first["id"], **settings)

    open_stored(page, {"id": "resp_unknown"})
    expect(page.get_by_role("alert")).to_contain_text("404")
    stored = open_stored(page, second)
    expect(stored.locator(".item")).to_have_count(126)
    assert blocks(stored)[-3:] == [("Call", '{ "a":1 }'), ("Result", "RESULT"), ("Assistant", "Found.")]
    assert strip_texts(stored) == [play.prompts[1]]
    for last_of_its_kind in ".item.result", ".item.text":
        expect(stored.locator(last_of_its_kind)).to_be_in_viewport()
    page.get_by_role("link", name="Previous response").click()
    expect(stored.locator(".item")).to_have_count(124)


def test_a_narrow_screen_follows_the_text_and_never_scrolls_sideways(page, engine):
    page.set_viewport_size({"width": 340, "height": 600})
    play = engine.stage(final("x" * 300 + "\nline" * 40), step=8)
    say(page, play.marker)
    expect(ended_turn(page).get_by_role("button", name="Retry")).to_be_in_viewport()
    assert overflow(page, "html, #scroller, #composer") == [0, 0, 0]
    page.get_by_text("Settings", exact=True).click()
    assert page.locator("#scroller").bounding_box()["height"] > page.locator("#settings-panel").bounding_box()["height"]
    expect(page.get_by_role("button", name="Retry")).to_be_in_viewport()
    say(page, "Go on.")
    expect(page.get_by_label("Instructions")).to_be_hidden()


def test_only_a_key_that_works_is_kept_and_it_outlives_a_reload(page):
    key, dialog = page.locator("[name=key]"), page.get_by_role("dialog")
    page.evaluate("sessionStorage.clear()")
    page.reload()
    key.fill("none")
    page.keyboard.press("Enter")
    expect(page.locator("#server-state")).to_have_text("gpt-oss")

    page.get_by_role("button", name="API key").click()
    key.fill("wrong")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_have_text("The server doesn't know this key.")
    dialog.get_by_role("button", name="Cancel").click()
    page.get_by_label("Instructions").fill("Be brief.")
    reload(page)
    expect(page.get_by_label("Instructions")).to_have_value("Be brief.")


def test_errors_go_when_the_server_is_back_and_typing_stays(page, server):
    response = create(server.http, "Hi.")
    page.context.set_offline(True)
    say(page, "Anyone?")
    expect(ended_turn(page).get_by_role("alert")).to_have_text("The server can't be reached.")
    open_stored(page, response)
    expect(page.locator("#server-state")).to_have_text("Not reachable")
    page.get_by_label("Response id").fill("resp_half")

    page.context.set_offline(False)
    expect(page.locator("#stored .item.text")).to_contain_text("Hello.")
    expect(page.get_by_label("Response id")).to_have_value("resp_half")
    expect(page.locator("#turns .error, #stored .error")).to_have_count(0)


def test_the_default_model_from_loading_to_the_servers_end(tab):
    """On a server with the default flags. This model has no token for `<tool_call>`, and spells it."""
    with ScriptedEngine(data.smol_folder()) as engine:
        engine.stop()
        with servers.started(*servers.attach_flags(engine)) as server:
            try:
                server.wait_until_up("/v1/models")
                tab.goto(server.url)
                expect(tab.locator("#server-notice")).to_contain_text("The model is still loading")
                assert f"The playground is at {server.url}/" in server.log()
            finally:
                engine.start()
            expect(tab.locator("#server-state")).to_have_text("gpt-oss")
            expect(tab.locator("#server-notice")).to_be_hidden()
            expect(tab.get_by_text("This server has none.")).to_be_visible()

            spelled_call = '<tool_call>\n{"name": "find", "arguments": {}}\n</tool_call>'
            play = engine.stage(f"Is 1 <2? I will look.\n{spelled_call}<|im_end|>")
            tab.locator("[name=tools]").fill(json.dumps(wire.tools("responses", "find")))
            say(tab, play.marker)
            output = ended_turn(tab).get_by_label("Output tokens")
            assert joined(output, ".text").strip() == "Is 1 <2? I will look."
            assert joined(output, ".call").lstrip().startswith('<tool_call>\n{"name"')

            tab.get_by_role("link", name="Sessions").click()
            expect(tab.locator("#session-list")).to_contain_text("Start the server with --record-sessions")
        expect(tab.locator("#server-state")).to_have_text("Not reachable")
