import datetime

import pytest

from parsers.format import FormatSettings
from parsers.harmony import Harmony
from tests.support import o200k
from tests.support.parsing import model_files


@pytest.fixture(scope="package")
def harmony():
    return Harmony(model_files(o200k.model_folder()), FormatSettings(date=datetime.date(2026, 1, 2)))


@pytest.fixture(scope="package")
def oracle():
    from openai_harmony import load_harmony_encoding

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_ENCODINGS_BASE", str(o200k.ranks_folder()))
        return load_harmony_encoding("HarmonyGptOss")
