"""How many agents' steps a pod serves: the real scheduler and cache, with the GPU's time and memory on paper."""

import asyncio
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from runtime.engine.devices import CORES_VARIABLE, cores_by_rank
from runtime.settings import Settings
from scripts.benchmark.fleet import measure_fleet
from scripts.benchmark.measures import Figures
from tests.support import paper_engine, real_engine, servers
from tests.support.plugins import install_plugin
from tests.support.replay import Replay

STOCK, STOCK_TUNED, DESCANT = "Stock SGLang", "Stock with Descant's pool ratio", "Descant"
GPT_OSS, WITH_HOST_TIER = "gpt-oss-120b", "with a host tier"
_COLOURS = {STOCK: "#8c959f", STOCK_TUNED: "#c9a227", DESCANT: "#0969da"}
_STOCK_PARSERS = "--reasoning-parser", "gpt-oss", "--tool-call-parser", "gpt-oss"
_TEAM_SIZES = 4, 96
_AT_ONCE = 2
"""A server and its users take about half a core."""


class _Setup(NamedTuple):
    name: str
    servers: tuple[str, ...]
    user_counts: tuple[int, ...]
    flags: tuple[object, ...] = ()
    gpu: str = "GPT_OSS_120B"


_SETUPS = [
    _Setup(GPT_OSS, (STOCK, STOCK_TUNED, DESCANT), (24, 48, 96)),
    _Setup(WITH_HOST_TIER, (STOCK_TUNED, DESCANT), (96, 144), ("--enable-hierarchical-cache", "--hicache-ratio", 2)),
    _Setup("a dense 8B model", (STOCK, DESCANT), (40,), ("--disable-hybrid-swa-memory",), "DENSE_8B"),
    _Setup("--dp-size 2", (STOCK, DESCANT), (96,), ("--dp-size", 2)),
]


def _title(setup: str, users: int, server: str) -> str:
    return f"{setup}, {users} users: {server}"


def measure_agents() -> dict[str, Figures]:
    """Each run has a server of its own. `times_stock` compares with stock's defaults at the same number of users."""
    runs = [(setup, users, server) for setup in _SETUPS for users in setup.user_counts for server in setup.servers]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_AT_ONCE) as pool:
        replay = Replay(folder)
        install_plugin(folder, paper_engine.__name__)
        pool_ratio = _pool_ratio(replay)
        measured = [pool.submit(_measure, *run, replay, pool_ratio) for run in runs]
        titles = [_title(setup.name, users, server) for setup, users, server in runs]
        results = {title: figures.result() for title, figures in zip(titles, measured, strict=True)}
    for setup, users, server in runs:
        peer = results.get(_title(GPT_OSS if setup.name == WITH_HOST_TIER else setup.name, users, STOCK))
        if peer:
            figures = results[_title(setup.name, users, server)]
            figures["times_stock"] = figures["steps_a_minute"] / peer["steps_a_minute"]
    return results


def measure_tenants() -> dict[str, Figures]:
    """A small team's steps when it is alone, and beside a large one: as a tenant of its own, and on the same key."""
    small, large = _TEAM_SIZES
    runs = {
        "alone": [(small, "small")],
        "beside another tenant": [(small, "small"), (large, "large")],
        "on one key with it": [(small, "small"), (large, "small")],
    }

    async def run_teams(url: str, teams: list[tuple[int, str]]) -> list[Figures]:
        return await asyncio.gather(*(measure_fleet(url, replay, users, key) for users, key in teams))

    def measure(teams: list[tuple[int, str]]) -> list[Figures]:
        with _serving(_SETUPS[0], DESCANT, replay, "--api-key", "small", "large") as server:
            return asyncio.run(run_teams(server.url, teams))

    results: dict[str, Figures] = {}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_AT_ONCE) as pool:
        replay = Replay(folder)
        install_plugin(folder, paper_engine.__name__)
        for (name, teams), measured in zip(runs.items(), pool.map(measure, runs.values()), strict=True):
            results |= {f"{users} users, {name}": each for (users, _), each in zip(teams, measured, strict=True)}
    return results


def draw_plot(results: dict[str, Figures], file: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for setup, line_style, suffix in (_SETUPS[0], "-", ""), (_SETUPS[1], "--", f", {WITH_HOST_TIER}"):
        for server in reversed(setup.servers):
            steps = [results[_title(setup.name, users, server)]["steps_a_minute"] for users in setup.user_counts]
            axes.plot(setup.user_counts, steps, f"o{line_style}", color=_COLOURS[server], label=server + suffix)
    axes.set_title("gpt-oss-120b on two H100s. The GPUs are modelled; the scheduler and cache are real.", fontsize=10)
    axes.set(xlabel="Users, each running a coding agent", ylabel="Steps a minute", ylim=0)
    axes.set_xticks(sorted({*_SETUPS[0].user_counts, *_SETUPS[1].user_counts}))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8, loc="upper left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "descant"}):
        figure.savefig(file, metadata={"Date": None})


def _pool_ratio(replay: Replay) -> float:
    with _serving(_SETUPS[0], DESCANT, replay) as server, servers.client(server.url) as http:
        memory = http.get("/server_info").json()["internal_states"][0]["memory_usage"]
    return float(memory["token_capacity_swa"] / memory["token_capacity"])


def _measure(setup: _Setup, users: int, server_name: str, replay: Replay, pool_ratio: float) -> Figures:
    tuning = ("--swa-full-tokens-ratio", pool_ratio) if server_name == STOCK_TUNED else ()
    with _serving(setup, server_name, replay, *tuning) as server:
        figures = asyncio.run(measure_fleet(server.url, replay, users))
    rounded = {name: round(value, 1) for name, value in figures.items()}
    print(f"{_title(setup.name, users, server_name)}: {rounded}", file=sys.stderr)
    return figures


def _serving(setup: _Setup, server_name: str, replay: Replay, *more: object) -> AbstractContextManager[servers.Server]:
    flags = *paper_engine.FLAGS, *setup.flags, *more
    env = replay.environment | paper_engine.environment(setup.gpu)
    if "--dp-size" in setup.flags:
        env[CORES_VARIABLE] = cores_by_rank(2)
    server: AbstractContextManager[servers.Server]
    if server_name == DESCANT:
        longest_wait = "--max-session-wait-seconds", Settings.max_session_wait_seconds / paper_engine.SCALE
        server = real_engine.descant(*flags, *longest_wait, env=env)
    else:
        server = real_engine.stock(*flags, *_STOCK_PARSERS, env=env)
    return server
