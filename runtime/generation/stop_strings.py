import re
from collections.abc import Sequence


class StopStrings:
    """Cuts streamed text at the stop string that ends first, holding back only what might yet become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._whole = re.compile("|".join(map(re.escape, stops)))
        self._first_character = re.compile("|".join({re.escape(stop[0]) for stop in stops}))
        self._held = ""
        self.cut = ""
        """Once a stop string is found, that string and whatever came after it."""
        self.found: str | None = None

    def feed(self, text: str) -> str:
        text = self._held + text
        if self._whole.search(text):
            # The one that starts first would depend on where the pieces of the text end.
            end, start = min((at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0)
            self.cut, self._held = text[start:], ""
            self.found = text[start:end]
            return text[:start]
        starts = (found.start() for found in self._first_character.finditer(text))
        hold_from = next((at for at in starts if any(stop.startswith(text[at:]) for stop in self._stops)), len(text))
        self._held = text[hold_from:]
        return text[:hold_from]

    def release(self) -> str:
        held, self._held = self._held, ""
        return held
