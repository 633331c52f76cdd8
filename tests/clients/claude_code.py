"""Runs the real Claude Code, configured as docs/messages.md says."""

from tests.clients.installs import installed, node, run
from tests.clients.snippets import edited
from tests.support import pages

# With these, Claude Code connects to its base URL and to nothing else.
OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
}


def run_claude(server, home, task, *flags):
    install_command, settings = pages.code_blocks(pages.section("messages.md", "Claude Code"))
    # The package's install script is not run, and this launcher is its way to start without that.
    launcher = installed(install_command) / "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"
    (home / ".claude").mkdir(exist_ok=True)
    (home / ".claude/settings.json").write_text(edited(settings, "http://127.0.0.1:30000", server.url))
    command = node(), launcher, "--print", task, *flags, "--allowedTools", "Bash,Read,Write,Edit,WebSearch"
    return run(command, home, ANTHROPIC_BASE_URL=server.url, **OFFLINE)
