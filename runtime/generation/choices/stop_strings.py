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
            start, end = self._first_to_end(text)
            self.found = text[start:end]
            self.cut = text[start:]
            self._held = ""
            return text[:start]
        hold_from = self._start_of_unfinished(text)
        self._held = text[hold_from:]
        return text[:hold_from]

    def release(self) -> str:
        held = self._held
        self._held = ""
        return held

    def _first_to_end(self, text: str) -> tuple[int, int]:
        """A longer stop string may start earlier, but whether it is whole yet depends on how the text is split."""
        spans = []
        for stop in self._stops:
            start = text.find(stop)
            if start >= 0:
                spans.append((start + len(stop), start))
        end, start = min(spans)
        return start, end

    def _start_of_unfinished(self, text: str) -> int:
        """Where the text ends in the beginning of a stop string, or else its length."""
        for found in self._first_character.finditer(text):
            rest = text[found.start() :]
            if any(stop.startswith(rest) for stop in self._stops):
                return found.start()
        return len(text)
