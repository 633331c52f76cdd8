"""`browser` and `python`, the two tools that gpt-oss was trained with. Their wording comes from `openai-harmony`.

They are declared in the system message and called on the analysis channel. As `Tool`s they are in the namespace
`BUILT_IN`, and have their whole address as their name.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import openai_harmony

from parsers.conversation import BUILT_IN, Tool
from parsers.harmony.tools import describe_tools

PYTHON = "python"
BROWSER = "browser"
_TRAINED_TIME_LIMIT = "120.0 seconds"


@functools.cache
def trained_namespace(name: str) -> openai_harmony.ToolNamespaceConfig:
    namespaces = openai_harmony.ToolNamespaceConfig
    return namespaces.python() if name == PYTHON else namespaces.browser()


def python_description(seconds: float) -> str:
    return (trained_namespace(PYTHON).description or "").replace(_TRAINED_TIME_LIMIT, f"{seconds:.1f} seconds")


def describe_built_in_tools(tools: Sequence[Tool]) -> str:
    """The system message's section on them, or nothing."""
    built_in = [tool for tool in tools if tool.namespace == BUILT_IN]
    browser = [
        replace(tool, namespace=BROWSER, name=tool.name.removeprefix(f"{BROWSER}."))
        for tool in built_in
        if tool.name != PYTHON
    ]
    sections = [describe_tools(browser)] if browser else []
    sections += [f"## {PYTHON}\n\n{tool.description}" for tool in built_in if tool.name == PYTHON]
    return "".join(f"{section}\n\n" for section in ["# Tools", *sections]) if sections else ""
