import importlib
import re

import pytest

from runtime import limits
from runtime.settings import Settings
from tests.support.pages import ROOT

PAGE = ROOT / "docs" / "limits.md"


def rows():
    """The value in each row, by the name in its last cell."""
    lines = re.findall(r"^\|[^|]*\| ([^|]*) \|.*\| `([\w.-]+)` \|$", PAGE.read_text("utf-8"), re.MULTILINE)
    return {name: value for value, name in lines}


def number(text):
    digits, unit = re.match(r"([\d,]+) ?(MiB|KiB)?", text).groups()
    return int(digits.replace(",", "")) << {"MiB": 20, "KiB": 10, None: 0}[unit]


def test_the_page_states_each_fixed_limit():
    stated = {name: number(value) for name, value in rows().items() if name.isupper()}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}


def test_the_page_states_each_limit_on_schemas_and_grammars():
    defined = {}
    for file in (ROOT / "parsers").rglob("*.py"):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        for name in re.findall(r"^(MAX_\w+) = ", file.read_text("utf-8"), re.MULTILINE):
            defined[f"{file.stem}.{name}"] = getattr(importlib.import_module(module), name)
    assert {name: number(value) for name, value in rows().items() if "." in name} == defined


@pytest.mark.parametrize("flag", ["--max-body-mb", "--max-concurrent-requests", "--keep-alive-seconds"])
def test_the_page_states_the_default_of_a_limit_that_a_flag_sets(flag):
    assert number(rows()[flag].split()[0]) == getattr(Settings, flag[2:].replace("-", "_"))
