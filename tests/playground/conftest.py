import pytest
from playwright.sync_api import expect

from tests.support import browser, servers
from tests.support.scripted_engine import ScriptedEngine
from tests.support.tools import McpServer, browser_tools, desk_tools

PATIENCE_MS = 30_000
EMPTY_THE_PAGE = """() => {
  location.hash = "chat";
  document.querySelector("#new-chat").click();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  document.querySelectorAll("form").forEach((form) => form.reset());
  document.querySelector("[name=toolChoice]").dispatchEvent(new Event("input", { bubbles: true }));
}"""
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def engine():
    with ScriptedEngine() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def desk():
    with McpServer(desk_tools) as running:
        yield running


@pytest.fixture(scope="module")
def server(engine, desk):
    """It has web search and MCP but no Python, and its key is `none`."""
    with McpServer(browser_tools) as web:
        flags = "--api-key", "none", "--mcp-host", desk.host, "--tool-server", web.host
        with servers.attached(engine, *flags) as running:
            running.http.headers["Authorization"] = "Bearer none"
            yield running


@pytest.fixture(scope="module")
def shared_tab():
    """Playwright holds this thread's event loop, so it must be gone before another file's async tests run."""
    with browser.chromium() as chromium:
        tab = chromium.new_page(permissions=["clipboard-read", "clipboard-write"], reduced_motion="reduce")
        tab.set_default_timeout(PATIENCE_MS)
        yield tab


@pytest.fixture(scope="module")
def faults(shared_tab):
    """What scripts threw, what broke the policy, and what was loaded from elsewhere."""
    found = []
    shared_tab.on("pageerror", lambda error: found.append(error))
    shared_tab.on("console", lambda line: "Content Security Policy" in line.text and found.append(line.text))
    shared_tab.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or found.append(sent.url))
    return found


@pytest.fixture
def tab(shared_tab, faults):
    faults.clear()
    shared_tab.set_viewport_size({"width": 1100, "height": 700})
    yield shared_tab
    shared_tab.context.set_offline(False)
    assert faults == []


@pytest.fixture
def page(tab, server):
    """The playground, with the key, an empty chat and no settings. It is emptied in place, since a load is slow."""
    if not tab.url.startswith(server.url):
        tab.goto(server.url)
        tab.locator("[name=key]").fill("none")
        tab.keyboard.press("Enter")
    expect(tab.locator("#server-state")).to_have_text("gpt-oss")
    tab.evaluate(EMPTY_THE_PAGE)
    expect(tab.locator("#welcome")).to_be_visible()
    return tab
