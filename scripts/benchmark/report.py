"""The benchmark's figures as Markdown tables."""

from collections.abc import Iterable
from typing import NamedTuple

from scripts.benchmark.measures import Figures

Results = dict[str, dict[str, Figures]]
_NAMES = {"stock": "Stock SGLang", "rust": "SGLang's Rust front end", "descant": "Descant"}


class _Row(NamedTuple):
    title: str
    load: str
    figure: str
    more_is_better: bool = False

    def values(self, results: Results) -> dict[str, float]:
        return {name: results[name][self.load][self.figure] for name in _NAMES if self.load in results.get(name, ())}


_GAPS = [
    _Row(title % api.title(), f"gaps {api}", figure)
    for title, figure in [
        ("p99 token gap while 100k-token prompts arrive, %s (ms)", "p99_ms"),
        ("The same between the engine's own steps, %s (ms)", "engine_p99_ms"),
        ("p99 from a step to the client, %s (ms)", "delay_p99_ms"),
    ]
    for api in ("chat", "responses")
]
_ROWS = [
    _Row("CPU per token, Chat (µs)", "tokens chat", "cpu_us"),
    _Row("CPU per token, Responses (µs)", "tokens responses", "cpu_us"),
    _Row("CPU per token, Messages (µs)", "tokens messages", "cpu_us"),
    _Row("CPU per token, plain chat (µs)", "tokens plain", "cpu_us"),
    _Row("CPU for the next turn at 60k tokens, Chat (ms)", "turn chat", "cpu_ms"),
    _Row("CPU for the next turn at 60k tokens, Responses (ms)", "turn responses", "cpu_ms"),
    _Row("The same with `store` on (ms)", "turn stored", "cpu_ms"),
    _Row("CPU per token, Responses over WebSocket (µs)", "tokens websocket", "cpu_us"),
    _Row("CPU for the next turn at 60k tokens, over WebSocket (ms)", "turn websocket", "cpu_ms"),
    _Row("CPU for the first turn at 60k tokens, Chat (ms)", "turn chat", "first_cpu_ms"),
    *_GAPS,
    _Row("Tokens a second at saturation", "saturation", "tokens_per_second", more_is_better=True),
    _Row("Time to first token (ms)", "first token", "median_ms"),
    _Row("Memory per stream at 100 streams (KiB)", "memory", "kib_at_100"),
    _Row("Memory per stream at 1,000 streams (KiB)", "memory", "kib_at_1000"),
    _Row("Scheduler's own CPU per token, plain chat (µs)", "tokens plain", "scheduler_us"),
    _Row("Idle Gloo threads' CPU per token, plain chat (µs)", "tokens plain", "gloo_us"),
    *(_Row(f"Tokens per event, {title}", load, "tokens_per_event") for title, load in [
        ("Chat", "tokens chat"), ("Responses", "tokens responses"), ("Messages", "tokens messages"),
        ("plain chat", "tokens plain"), ("at saturation", "saturation"),
    ]),
]  # fmt: skip


def tables(results: Results) -> str:
    found = []
    if _NAMES.keys() & results.keys():
        rows = ([row.title, *_cells(row, results)] for row in _ROWS)
        found.append(_table(["", *_NAMES.values(), "Against stock", "Against Rust"], rows))
    for part, measured in results.items():
        if part not in _NAMES:
            rows = ([name, *map(_number, figures.values())] for name, figures in measured.items())
            found.append(_table([part, *next(iter(measured.values()))], rows))
    return "\n\n".join(found)


def _cells(row: _Row, results: Results) -> list[str]:
    values = row.values(results)

    def gain_over(peer: str) -> str:
        if row.figure == "tokens_per_event" or not (values.get(peer) and values.get("descant")):
            return ""
        return f"{(values[peer] / values['descant']) ** (-1 if row.more_is_better else 1):.1f}×"

    return [
        *(_number(values[name]) if name in values else "" for name in _NAMES),
        gain_over("stock"),
        gain_over("rust"),
    ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{1 if abs(value) >= 2 else 2}f}"


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---", *["--:"] * (len(head) - 1)], *rows])
