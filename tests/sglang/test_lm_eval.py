"""On the tiny gpt-oss checkpoint, which runs in float32. In bfloat16, rounding alone moves a score by tenths."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.support import checkpoints, data, pages
from tests.support.offline import run_offline

pytestmark = pytest.mark.sglang
# lm-eval, and what it imports here beyond Descant's own dependencies. Resolving those would bring a second torch.
PACKAGES = (
    *("lm-eval==0.4.13", "accelerate==1.16.0", "sacrebleu==2.6.0", "portalocker==4.5.0", "colorama==0.4.6"),
    *("more-itertools==11.2.1", "tenacity==9.2.1"),
)


def test_lm_eval_scores_a_task_as_it_does_through_transformers(embedded, tmp_path):
    documented = re.search(r"--model_args (\S+)", pages.section("tokens.md", "Scoring a prompt"))[1]
    arguments = documented.replace("http://127.0.0.1:30000", embedded.url), checkpoints.harmony()
    installed = os.pathsep.join(str(data.wheel_files(requirement)) for requirement in PACKAGES)
    run_offline([Path(__file__).with_name("lm_eval_program.py"), *arguments], tmp_path, PYTHONPATH=installed)
    served, reference = json.loads((tmp_path / "scores.json").read_text())
    assert len(served["loglikelihoods"]) == 12
    assert served["loglikelihoods"] == pytest.approx(reference["loglikelihoods"], abs=0.005)
    assert (served["accuracy"], served["greedy"]) == (reference["accuracy"], reference["greedy"])
