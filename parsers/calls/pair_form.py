"""How a family spells a tagged pair. The reader, the writer and the grammar all go by it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from parsers.calls.raw_values import JSON_WORDS, PYTHON_WORDS
from parsers.reading.markers import Markers


@dataclass(frozen=True)
class PairForm:
    pair: str
    """A form with `{key}` and `{value}`, and with `{type}` if the syntax states types."""
    type_words: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What stands in `{type}` for each JSON type."""
    empty: str = ""
    """What stands for no arguments."""
    knows_python_words: bool = False
    """Whether models also write `True`, `False` and `None`."""
    escapes_keys: bool = False
    whole: str = "{json}"
    """The form in which a model may give all the arguments as one JSON object instead."""

    @property
    def opening(self) -> str:
        return self.pair.partition("{value}")[0]

    @property
    def closing(self) -> str:
        return self.pair.partition("{value}")[2]

    @property
    def words(self) -> dict[str, str]:
        return JSON_WORDS | PYTHON_WORDS if self.knows_python_words else JSON_WORDS

    def spelled_key(self, key: str) -> str:
        return key.replace("&", "&amp;").replace('"', "&quot;") if self.escapes_keys else key

    def unescaped_key(self, key: str) -> str:
        return key.replace("&quot;", '"').replace("&amp;", "&") if self.escapes_keys else key

    def followers(self, markers: Markers) -> tuple[str, ...]:
        """Under a grammar, the closing tag ends a value only with one of these after it.

        A tag that is ordinary text has to end its line, and the next line has to start with a tag. It is the earliest
        sign that tells the end of a value from XML inside one.
        """
        if markers.has_control(self.closing):
            return ("\n",) if self.closing.endswith("\n") else ("",)
        return "\n<", "\n\n<"
