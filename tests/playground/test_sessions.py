"""The Sessions view in a real browser."""

import re
import secrets
import time
import uuid

import pytest
from playwright.sync_api import expect

from tests.clients.claude_code import run_claude
from tests.support import hosted, servers, wire
from tests.support.dialogue import Dialogue, long_text
from tests.support.harmony import call, final, think
from tests.support.responses import with_key
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.slow
HTML = "<img src=x><b>bold</b>"


@pytest.fixture(scope="module")
def engine():
    with ScriptedEngine(has_cache=True) as scripted:
        yield scripted


@pytest.fixture(scope="module")
def server(engine, desk):
    flags = "--record-sessions", "--api-key", "none", "other", "--admin-api-key", "admin", "--mcp-host", desk.host
    with servers.attached(engine, *flags) as running:
        running.http.headers["Authorization"] = "Bearer none"
        yield running


def new_session():
    name = secrets.token_hex(8)
    return name, {"x-session-id": name}


def recorded(http, name, step_count):
    def listed():
        found = http.get("/v1/sessions", params={"session": name}).json()["data"]
        return found and found[0]["steps"] == step_count and found[0]

    return servers.eventually(listed, 30)


def open_session(page, name):
    page.get_by_role("link", name="Sessions", exact=True).click()
    page.get_by_label("Session name").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator(".session-rows a")).to_have_count(1)
    page.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    return page.get_by_role("list", name="Steps").get_by_role("link")


def opened_step(page, number):
    step = page.get_by_role("region", name="Step", exact=True)
    expect(step.get_by_role("heading", name=f"Step {number}", exact=True)).to_be_visible()
    return step


def marked(step, strip):
    return "".join(step.get_by_label(strip).locator(".highlighted").all_text_contents())


def test_it_finds_the_step_at_which_claude_code_changed_its_system_prompt(page, engine, server, tmp_path):
    name = str(uuid.uuid4())
    echo = think("Try it.") + call("Bash", '{"command": "echo 42"}')
    first, second = engine.stage(echo, final("It is 42.")), engine.stage(echo, final("Still 42."))
    instructed = "--system-prompt-snapshot", "off", "--append-system-prompt"  # Or it would resume with the old one.
    before = run_claude(server, tmp_path, first.marker, "--session-id", name, *instructed, "Use English.")
    after = run_claude(server, tmp_path, second.marker, "--resume", name, *instructed, "Use Latin.")
    assert (before.stdout, after.stdout) == ("It is 42.\n", "Still 42.\n"), (before.stderr, after.stderr)
    recorded(server.http, name, 4)

    steps = open_session(page, name)
    expect(steps).to_have_count(4)
    steps.filter(has_text="miss: history changed").click()
    step = opened_step(page, 3)
    expect(step.locator(".verdict")).to_contain_text('step 2 has " English" and this step has " Latin"')
    assert (marked(step, "Prompt and output of step 2"), marked(step, "Prompt tokens")) == (" English", " Latin")
    expect(step.get_by_label("Prompt tokens").locator(".highlighted")).to_be_in_viewport()
    assert step.get_by_label("Prompt tokens").text_content() == second.prompts[0]
    assert step.get_by_label("Output tokens").text_content() == echo
    assert second.prompts[1].startswith(second.prompts[0])


def test_the_time_line_tells_waiting_prefill_decoding_and_pauses_apart(page, engine, server):
    name, headers = new_session()
    play = engine.stage(think(HTML) + call("made_up", "{}"), final("Done."), pause=0.02)
    dialogue = Dialogue(server, "chat", f"{play.marker} {long_text()}", headers)
    dialogue.step()
    time.sleep(0.3)
    engine.cache.clear()
    engine.queue_seconds = 0.01
    dialogue.step()
    engine.queue_seconds = 0
    first, second = server.http.get(f"/v1/sessions/{recorded(server.http, name, 2)['id']}").json()["data"]
    lengths = {stage: second[f"{stage}_ms"] for stage in ("prepare", "queue", "prefill", "decode")}
    between_starts = (second["started_at"] - first["started_at"]) * 1000
    lengths["pause"] = between_starts - sum(first[f"{stage}_ms"] for stage in lengths)
    assert lengths["pause"] > 250 and lengths["queue"] >= 10

    steps = open_session(page, name)
    bar = page.locator(".track .bar").last
    pixels_per_ms = bar.bounding_box()["width"] / sum(lengths.values())
    for stage, milliseconds in lengths.items():
        assert bar.locator(f".{stage}").bounding_box()["width"] == pytest.approx(milliseconds * pixels_per_ms, abs=1)
    bar.click()
    expect(opened_step(page, 2).locator(".verdict")).to_contain_text("dropped them to make room")

    steps.filter(has_text="repaired").click()
    step = opened_step(page, 1)
    expect(step.locator(".repairs")).to_contain_text("undeclared_tool")
    assert "".join(step.locator(".token.reasoning").all_text_contents()) == HTML
    assert page.locator("main :is(img, b)").count() == 0


def test_the_time_between_a_responses_steps_goes_to_hosted_tools(page, engine, server, desk):
    name, headers = new_session()
    play = engine.stage(hosted.desk_call("say", text="a"), final("Done."))
    server.http.post(wire.RESPONSES, json={"input": play.marker, "tools": [hosted.mcp(desk)]}, headers=headers)
    recorded(server.http, name, 2)
    open_session(page, name)
    between = page.locator(".track .bar").last.locator(".stage").first
    expect(between).to_have_attribute("title", re.compile("^hosted tools"))
    expect(between).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")
    expect(page.locator(".stage-totals").first).to_contain_text("hosted tools")


def test_earlier_sessions_come_a_page_at_a_time(page, server):
    names = [new_session()[0] for _ in range(52)]
    for name in names:
        server.http.post("/v1/completions", json={"prompt": "Hi.", "max_tokens": 1}, headers={"x-session-id": name})
    recorded(server.http, names[-1], 1)
    page.get_by_role("link", name="Sessions", exact=True).click()
    rows, more = page.locator(".session-rows .name"), page.get_by_role("button", name="Show earlier sessions")
    expect(rows).to_have_count(50)
    more.click()
    expect(more).to_be_hidden()
    assert rows.all_text_contents()[:52] == names[::-1]


def test_hundreds_of_steps_and_a_full_context_can_be_read_on_a_phone(page, engine, server):
    name, headers = new_session()
    for number in range(200):
        body = {"messages": [{"role": "user", "content": f"Aside {number}."}]}
        server.http.post(wire.CHAT, json=body, headers=headers).raise_for_status()
    dialogue = Dialogue(server, "responses", " a" * 60_000 + " cat" + " b" * 60_000, headers)
    dialogue.step()
    dialogue.turns[0]["content"] = dialogue.turns[0]["content"].replace("cat", "big dog")
    dialogue.step()
    recorded(server.http, name, 202)

    page.set_viewport_size({"width": 340, "height": 600})
    steps = open_session(page, name)
    expect(steps).to_have_count(202)
    page.get_by_label("Which steps").select_option("Cache misses")
    steps.click()
    step = opened_step(page, 202)
    assert marked(step, "Prompt tokens") == " big dog"
    expect(step.locator(".verdict")).to_be_in_viewport()
    assert step.locator(".token").count() < 15_000
    assert page.locator("#sessions").evaluate("view => view.scrollWidth - view.clientWidth") == 0

    page.reload()
    opened_step(page, 202).get_by_role("link", name="Previous").click()
    opened_step(page, 201).get_by_role("link", name="Close").click()
    expect(steps.nth(200)).to_be_in_viewport()


def test_the_admin_key_alone_lists_and_erases_any_tenants_sessions(page, server):
    name, headers = new_session()
    with with_key(server, "other") as http:
        http.post(wire.RESPONSES, json={"input": "Hi."}, headers=headers)
        recorded(http, name, 1)
    page.get_by_role("link", name="Sessions", exact=True).click()
    page.get_by_label("Session name").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("#session-list")).to_contain_text("No session that this key can see")

    page.evaluate("sessionStorage.clear(); location.hash = 'chat'")
    page.reload()
    page.locator("[name=key]").fill("admin")
    page.keyboard.press("Enter")
    expect(page.locator("#server-state")).to_contain_text("Sessions only")
    page.get_by_role("link", name=name).click()
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page).to_have_url(re.compile("#sessions$"))
    expect(page.get_by_role("link", name=name)).to_have_count(0)

    page.get_by_role("button", name="API key").click()
    page.locator("[name=key]").fill("none")
    page.keyboard.press("Enter")
    expect(page.locator("#server-state")).to_have_text("gpt-oss")
