"""The Dockerfile, read against the project that it packs. Nothing here builds it."""

import json
import re
import tomllib

from tests.launch.manifests import instructions
from tests.support.pages import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_it_copies_what_the_wheel_is_built_from_and_the_context_has_just_that():
    packages = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    copied = {source for instruction in instructions("COPY") for source in instruction.split()[:-1]}
    assert copied == {"pyproject.toml", "constraints.txt", PYPROJECT["project"]["readme"], *packages}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))


def test_its_compiler_is_for_the_cuda_that_torch_brings():
    version = re.search(r"^cuda-toolkit==(\d+\.\d+)\.", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]
    [image] = instructions("FROM")
    assert image.startswith(f"nvidia/cuda:{version}.") and "-devel-" in image


def test_it_starts_the_console_script_under_an_init():
    assert json.loads(instructions("ENTRYPOINT")[0])[:3] == ["tini", "--", *PYPROJECT["project"]["scripts"]]
