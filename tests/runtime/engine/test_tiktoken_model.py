"""What the embedded engine gets for a checkpoint that ships a `tiktoken.model` and code."""

import base64
import json

import pytest

from runtime.engine.internals.tiktoken_model import converted_tokenizer
from tests.support import templates

pytestmark = pytest.mark.slow


def test_the_tokenizer_suits_llguidance_and_no_code_is_run(tmp_path):
    import llguidance.hf

    pieces = [*(bytes([byte]) for byte in range(256)), b"hi"]
    lines = (b"%s %d\n" % (base64.b64encode(piece), rank) for rank, piece in enumerate(pieces))
    (tmp_path / "tiktoken.model").write_bytes(b"".join(lines))
    (tmp_path / "tokenization_kimi.py").write_text("raise SystemExit")
    config = {"added_tokens_decoder": {"258": {"content": "[EOS]"}}, "eos_token": "[EOS]"}
    config["auto_map"] = {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))

    tokenizer = llguidance.hf.from_tokenizer(converted_tokenizer(str(tmp_path), None))
    assert (tokenizer.tokenize_str("hi"), tokenizer.eos_token) == ([256], 258)


def test_any_other_checkpoint_is_left_to_sglang():
    assert converted_tokenizer(str(templates.qwen3_folder()), None) is None
