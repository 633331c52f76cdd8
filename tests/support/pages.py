"""The examples in the pages under docs/, for tests to run."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def section(page, heading):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.search(rf"^## {re.escape(heading)}\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL)[1]


def code_blocks(text):
    return re.findall(r"^```\w*\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
