import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support.pages import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {re.match(r"[\w-]+", requirement)[0] for requirement in PROJECT["dependencies"]}


def imported_packages():
    for file in [*(ROOT / "parsers").rglob("*.py"), *(ROOT / "runtime").rglob("*.py")]:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    providers = packages_distributions()
    outside = set(imported_packages()) - sys.stdlib_module_names - {"parsers", "runtime"}
    names = {package: {name.lower().replace("_", "-") for name in providers[package]} for package in outside}
    assert [package for package in outside if not names[package] & DECLARED] == []
    assert {"flashinfer-python", "ninja"} <= DECLARED


def test_make_refuses_a_python_that_has_no_wheels_before_it_installs_anything(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 13, 0); $2"\n')
    python.chmod(0o755)
    command = ["make", "-f", ROOT / "Makefile", ".venv/bin/uv", f"PYTHON={python}"]
    made = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert made.returncode and "3.11 or 3.12" in made.stderr and not (tmp_path / ".venv").exists()
    assert PROJECT["requires-python"] == ">=3.11,<3.13"
