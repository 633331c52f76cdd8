"""The set-ups in docs/clients.md, pointed at a test's own server."""

from pathlib import Path

from tests.clients.installs import installed
from tests.support import pages

NEWEST_OPENAI = "pip install openai==3.76.1"


def set_up(heading, server):
    """The folder that the client is installed in, and its snippet. A file's name stands for one in `programs`."""
    if heading.endswith(".py"):
        install_command = NEWEST_OPENAI
        snippet = (Path(__file__).parent / "programs" / heading).read_text("utf-8")
    else:
        install_command, snippet = pages.code_blocks(pages.section("clients.md", heading))
    return installed(install_command), edited(snippet, "http://127.0.0.1:30000", server.url)


def edited(snippet, old, new):
    assert old in snippet, f"docs/clients.md no longer has {old!r}"
    return snippet.replace(old, new)
