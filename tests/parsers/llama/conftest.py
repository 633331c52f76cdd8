import datetime

import pytest

from parsers.format import FormatSettings
from parsers.llama import Llama3
from tests.support import llama
from tests.support.parsing import model_files


@pytest.fixture(scope="package")
def model():
    return Llama3(model_files(llama.model_folder()), FormatSettings(date=datetime.date(2025, 3, 4)))
