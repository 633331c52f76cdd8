"""Runs stock SGLang and Descant in turn on the same real engine with replayed tokens, and compares their front ends."""

import argparse
import asyncio
import functools
import json
import statistics
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from scripts.benchmark.flatness import measure_flatness
from scripts.benchmark.measures import Bench, Figures
from scripts.benchmark.report import Results, draw_plot, tables
from scripts.benchmark.strict_headers import measure_strict_headers
from scripts.streams import Api
from tests.support import real_engine
from tests.support.replay import Replay

# Without mixed chunks the scheduler itself stops all decoding for as long as a long prompt's prefill takes.
_ENGINE = ("--max-total-tokens", 600_000, "--max-running-requests", 1024, "--enable-mixed-chunk")
_PARSERS = ("--reasoning-parser", "gpt-oss", "--tool-call-parser", "gpt-oss")
_SERVERS = {
    "stock": lambda env: real_engine.stock(*_ENGINE, *_PARSERS, env=env),
    "rust": lambda env: real_engine.stock(*_ENGINE, env=env | {"SGLANG_RUST_SERVER": "1"}),
    "descant": lambda env: real_engine.descant(*_ENGINE, env=env),
}
_DESCANT_ONLY = {"flatness": measure_flatness, "strict-headers": measure_strict_headers}


def main() -> None:
    parts = [*_SERVERS, *_DESCANT_ONLY]
    parser = argparse.ArgumentParser(prog="make benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many (default: 3)")
    parser.add_argument("--plot", type=Path, default=Path("docs/benchmark.svg"), help="drawn when all servers ran")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    options = parser.parse_args()
    results: Results = {}
    for part in options.only:
        print(f"Measuring {part}", file=sys.stderr)
        results[part] = _DESCANT_ONLY[part]() if part in _DESCANT_ONLY else _measure_server(part, options.rounds)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    print(tables(results))
    if _SERVERS.keys() <= results.keys():
        draw_plot(results, options.plot)


def _measure_server(name: str, rounds: int) -> dict[str, Figures]:
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(folder)
        with _SERVERS[name](replay.environment) as server:
            return asyncio.run(run_loads(Bench(server, replay), name, rounds))


async def run_loads(bench: Bench, server_name: str, rounds: int) -> dict[str, Figures]:
    """SGLang's Rust front end refuses gpt-oss's tools and has no Responses API, so it gets plain chat alone."""
    plain_only = server_name == "rust"
    paced = functools.partial(bench.token_cost, streams=128, tokens=400, pace=0.05)
    apis: list[Api] = ["chat"] if plain_only else ["chat", "responses"]
    loads: dict[str, Callable[[], Awaitable[Figures]]] = {"tokens plain": functools.partial(paced, "chat", True)}
    for api in apis:
        await bench.token_cost(api, plain_only, streams=4, tokens=100, pace=0)  # Warms up.
        loads[f"turn {api}"] = functools.partial(bench.next_turn, api, plain_only)
        loads[f"gaps {api}"] = functools.partial(bench.gaps, api, plain_only)
        if not plain_only:
            loads[f"tokens {api}"] = functools.partial(paced, api, False)
    if server_name == "descant":
        loads["turn stored"] = functools.partial(bench.next_turn, "responses", False, store=True)
    loads["first token"] = functools.partial(bench.first_token, plain_only)
    loads["saturation"] = functools.partial(bench.token_cost, "chat", plain_only, streams=128, tokens=1000, pace=0)
    figures = {"memory": await bench.memory(plain_only)}
    for name, load in loads.items():
        runs = [await load() for _ in range(rounds)]
        figures[name] = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        print(" ", name, {key: round(value, 2) for key, value in figures[name].items()}, file=sys.stderr)
    return figures


if __name__ == "__main__":
    main()
