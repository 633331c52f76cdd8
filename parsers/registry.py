"""The formats by name, and the choice of one for a model."""

import pkgutil

from parsers.format import Format, FormatSettings, ModelFiles
from parsers.no_format import NoFormat
from parsers.template import Template
from parsers.template.families import FAMILIES

# In order of detection. Each is imported only when it is reached.
_LOCATIONS = {
    "harmony": "parsers.harmony:Harmony",
    "llama3": "parsers.llama:Llama3",
    "command4": "parsers.cohere:Command4",
    "command3": "parsers.cohere:Command3",
    "template": "parsers.template:Template",
}
FORMATS = [*_LOCATIONS, *FAMILIES]
"""The values of `--format`. A family's name stands for `template`, without its detection."""


def load_format(files: ModelFiles, settings: FormatSettings, name: str | None = None) -> Format:
    if name in FAMILIES:
        return Template(files, settings, name)
    if name:
        return _format_class(name)(files, settings)
    for candidate in map(_format_class, _LOCATIONS):
        if candidate.recognises(files):
            return candidate(files, settings)
    return NoFormat(files, settings)


def _format_class(name: str) -> type[Format]:
    format_class: type[Format] = pkgutil.resolve_name(_LOCATIONS[name])
    return format_class
