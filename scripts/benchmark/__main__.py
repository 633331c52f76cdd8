"""Compares Descant with stock SGLang on the same real engine with replayed tokens: agents served, and CPU spent."""

import argparse
import asyncio
import contextlib
import functools
import itertools
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path

from scripts.benchmark.agents import draw_plot, measure_agents, measure_tenants
from scripts.benchmark.flatness import measure_flatness
from scripts.benchmark.grammars import measure_grammars
from scripts.benchmark.loops import measure_loops
from scripts.benchmark.measures import Bench, Figures
from scripts.benchmark.prefill import measure_prefill
from scripts.benchmark.report import Results, tables
from scripts.benchmark.stalls import measure_stalls
from scripts.streams import Api
from tests.support import real_engine
from tests.support.replay import Replay

# Without mixed chunks the scheduler itself stops all decoding for as long as a long prompt's prefill takes.
_ENGINE: tuple[object, ...] = ("--max-total-tokens", 600_000, "--max-running-requests", 1024, "--enable-mixed-chunk")
# The replay sets its pace by sleeping in the scheduler's thread. Under overlap that would delay the step before it.
_ENGINE += ("--disable-overlap-schedule",)
_PARSERS = ("--reasoning-parser", "gpt-oss", "--tool-call-parser", "gpt-oss")
_SERVERS = {
    "stock": lambda env: real_engine.stock(*_ENGINE, *_PARSERS, env=env),
    "rust": lambda env: real_engine.stock(*_ENGINE, env=env | {"SGLANG_RUST_SERVER": "1"}),
    "descant": lambda env: real_engine.descant(*_ENGINE, env=env),
}
_SEPARATE_PARTS = {
    "agents": measure_agents,
    "flatness": measure_flatness,
    "grammars": measure_grammars,
    "loops": measure_loops,
    "prefill": measure_prefill,
    "stalls": measure_stalls,
    "tenants": measure_tenants,
}


def main() -> None:
    parts = [*_SERVERS, *_SEPARATE_PARTS]
    parser = argparse.ArgumentParser(prog="make benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many (default: 3)")
    parser.add_argument("--plot", type=Path, default=Path("docs/benchmark.svg"), help="of the part `agents`")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    options = parser.parse_args()
    results = _measure_servers([name for name in _SERVERS if name in options.only], options.rounds)
    results |= {part: measure() for part, measure in _SEPARATE_PARTS.items() if part in options.only}
    print(tables(results))
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if "agents" in results:
        draw_plot(results["agents"], options.plot)


def _measure_servers(names: list[str], rounds: int) -> Results:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        replay = Replay(folder)
        benches = {name: Bench(running.enter_context(_SERVERS[name](replay.environment)), replay) for name in names}
        return asyncio.run(_take_turns(benches, rounds))


async def _take_turns(benches: dict[str, Bench], rounds: int) -> Results:
    """A shared machine's speed drifts over minutes, so each round runs each load on one server after the other."""
    runs: dict[str, dict[str, list[Figures]]] = {name: defaultdict(list) for name in benches}
    for name, bench in benches.items():
        plain_only = name == "rust"
        for api in _apis(plain_only):
            await bench.token_cost(api, plain_only, streams=4, tokens=100, pace=0)  # Warms up.
        if not plain_only:
            await bench.token_cost("messages", False, streams=4, tokens=100, pace=0)
        runs[name]["memory"].append(await bench.memory(plain_only))
    loads = {name: _loads(bench, name) for name, bench in benches.items()}
    titles = dict.fromkeys(itertools.chain(*loads.values()))
    for number, title, name in itertools.product(range(1, rounds + 1), titles, benches):
        if load := loads[name].get(title):
            runs[name][title].append(figures := await load())
            rounded = {key: round(value, 2) for key, value in figures.items()}
            print(f"Round {number}, {title}, {name}: {rounded}", file=sys.stderr)
    return {name: {title: _medians(each) for title, each in by_title.items()} for name, by_title in runs.items()}


def _loads(bench: Bench, server_name: str) -> dict[str, Callable[[], Awaitable[Figures]]]:
    """SGLang's Rust front end refuses gpt-oss's tools and has no Responses API, so it gets plain chat alone."""
    plain_only = server_name == "rust"
    paced = functools.partial(bench.token_cost, streams=128, tokens=400, pace=0.05)
    loads: dict[str, Callable[[], Awaitable[Figures]]] = {"tokens plain": functools.partial(paced, "chat", True)}
    for api in _apis(plain_only):
        loads[f"turn {api}"] = functools.partial(bench.next_turn, api, plain_only)
        loads[f"gaps {api}"] = functools.partial(bench.gaps, api, plain_only)
        if not plain_only:
            loads[f"tokens {api}"] = functools.partial(paced, api, False)
    if not plain_only:
        loads["tokens messages"] = functools.partial(paced, "messages", False)
    if server_name == "descant":
        loads["turn stored"] = functools.partial(bench.next_turn, "responses", False, store=True)
        loads["tokens websocket"] = functools.partial(paced, "websocket", False)
        loads["turn websocket"] = bench.next_turn_on_socket
    loads["first token"] = functools.partial(bench.first_token, plain_only)
    loads["saturation"] = functools.partial(bench.token_cost, "chat", plain_only, streams=128, tokens=1000, pace=0)
    return loads


def _apis(plain_only: bool) -> list[Api]:
    return ["chat"] if plain_only else ["chat", "responses"]


def _medians(runs: list[Figures]) -> Figures:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


if __name__ == "__main__":
    main()
