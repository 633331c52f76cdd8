"""The formats by name, and the choice of one for a model."""

import pkgutil

from parsers.errors import UnsupportedModelError
from parsers.format import Format, FormatSettings, ModelFiles

# In order of detection. Each is imported only when it is reached.
FORMATS = {
    "harmony": "parsers.harmony:Harmony",
    "llama3": "parsers.llama:Llama3",
    "command4": "parsers.cohere:Command4",
    "command3": "parsers.cohere:Command3",
    "template": "parsers.template:Template",
}


def load_format(files: ModelFiles, settings: FormatSettings, name: str | None = None) -> Format:
    for location in [FORMATS[name]] if name else FORMATS.values():
        candidate: type[Format] = pkgutil.resolve_name(location)
        if name or candidate.recognises(files):
            return candidate(files, settings)
    raise UnsupportedModelError(f"{files.name} has no chat template and no known format; name one with --format")
