"""The Dockerfile, read against the project that it packs. Nothing here builds it."""

import json
import re
import tomllib

import pytest

from tests.launch.manifests import STAGES, instructions
from tests.support.pages import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PINS = {"full": "constraints.txt", "slim": "requirements-slim.txt"}


@pytest.mark.parametrize("stage", STAGES)
def test_it_copies_what_the_wheel_is_built_from_and_the_context_has_just_that(stage):
    packages = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    copied = {source for instruction in instructions("COPY", stage) for source in instruction.split()[:-1]}
    assert copied == {"pyproject.toml", PINS[stage], PYPROJECT["project"]["readme"], *packages}
    assert copied | {*PINS.values()} == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))


def test_its_compiler_is_for_the_cuda_that_torch_brings():
    version = re.search(r"^cuda-toolkit==(\d+\.\d+)\.", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]
    [image] = instructions("FROM", "full")
    assert image.startswith(f"nvidia/cuda:{version}.") and "-devel-" in image


def test_a_build_without_a_target_makes_the_full_image():
    assert list(STAGES)[-1] == "full"


@pytest.mark.parametrize("stage", STAGES)
def test_it_starts_the_console_script_under_an_init(stage):
    assert json.loads(instructions("ENTRYPOINT", stage)[0])[:3] == ["tini", "--", *PYPROJECT["project"]["scripts"]]
