"""The families on their own vocabularies. A test loads one, and drops it again, since each takes much memory."""

import pytest

from parsers.registry import load_format
from runtime.model_files import read_model_files
from tests.support import data, real_vocabularies
from tests.support.families import CASE, CASES, KIMI_K2, SETTINGS
from tests.support.family_checks import (
    assert_a_string_is_held_to_its_max_length,
    assert_grammar_takes_the_templates_calls,
    assert_loop_extends_prompt,
    assert_reads_calls,
    assert_text_stays_text,
    assert_typical_schemas_can_be_filled,
)
from tests.support.grammar_walk import Walker

pytestmark = pytest.mark.slow
VOCABULARIES = {case.tokens.name: case.tokens for case in CASES if case.tokens.write_real}
TEXT = "It's  1234567 HTTPServers'\n\n\t天気はどう? Zürich_naïve 🌧 \r\n  x=[1,2];"


@pytest.mark.parametrize("name", VOCABULARIES)
def test_families_on_their_real_vocabulary(name):
    tokens = VOCABULARIES[name]
    folder = tokens.real_folder()
    files = read_model_files(str(folder))
    walker = Walker(folder, files)
    for case in (each for each in CASES if each.tokens is tokens):
        model = load_format(case.with_template(files), SETTINGS)
        assert (model.wire.family.name, model.warnings) == (case.family, [])
        assert_reads_calls(case, model)
        assert_loop_extends_prompt(case, model)
        assert_text_stays_text(case, model)
        assert_grammar_takes_the_templates_calls(case, model, walker)
        assert_typical_schemas_can_be_filled(case, model, walker)
        assert_a_string_is_held_to_its_max_length(case, model, walker)
    if tokens is KIMI_K2:  # Its tokenizer is made from a tiktoken.model, so another implementation checks it.
        reference = real_vocabularies.tml_tokenizer("KimiK25")
        assert list(files.vocabulary.encode(TEXT)) == list(reference.encode_ordinary(TEXT))


def test_deepseek_v4_starts_as_it_ships():
    model = load_format(read_model_files(str(data.xinference_file(real_vocabularies.DEEPSEEK_V4))), SETTINGS)
    assert model.files.chat_template is None
    assert (model.wire.family.name, model.warnings) == ("deepseek-v4", [])
    assert_loop_extends_prompt(CASE["deepseek-v4"], model)
