import re
from collections.abc import Sequence


class StopStrings:
    """Cuts streamed text at the first stop string, holding back only what might yet become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._whole = re.compile("|".join(map(re.escape, stops)))
        self._first_character = re.compile("|".join({re.escape(stop[0]) for stop in stops}))
        self._held = ""
        self.found = False

    def feed(self, text: str) -> str:
        text = self._held + text
        if stop := self._whole.search(text):
            self.found, self._held = True, ""
            return text[: stop.start()]
        starts = (found.start() for found in self._first_character.finditer(text))
        hold_from = next((at for at in starts if any(stop.startswith(text[at:]) for stop in self._stops)), len(text))
        self._held = text[hold_from:]
        return text[:hold_from]

    def release(self) -> str:
        held, self._held = self._held, ""
        return held
