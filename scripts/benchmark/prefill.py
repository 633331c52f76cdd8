"""How many prompt tokens the engine computes for agents' sessions, over the least that any prefix cache could."""

import random
import tempfile
from concurrent.futures import ThreadPoolExecutor

from runtime.engine.devices import CORES_VARIABLE, cores_by_rank
from scripts.benchmark.measures import Figures
from tests.support import real_engine, servers
from tests.support.agents import Agent, numbers
from tests.support.replay import Replay

_AGENTS = 8
_TURNS = 3
_ENGINE = "--max-total-tokens", 300_000, "--disable-overlap-schedule", "--enable-metrics"
_STOCK = "--reasoning-parser", "gpt-oss", "--tool-call-parser", "gpt-oss", "--enable-cache-report"


def measure_prefill() -> dict[str, Figures]:
    """The same sessions go to each server. The least is worked out on Descant's prompts."""
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(folder)
        for ranks in 1, 2:
            flags = *_ENGINE, "--dp-size", ranks
            with real_engine.descant(*flags, env=replay.environment) as server:
                first, agents = _run_sessions(server, replay)
                known = first.prompt(first.requests[0][0])
                least = sum(sum(agent.least(known)) for agent in agents)
                requests = [server.metric("sglang:queue_time_seconds_count", dp_rank=str(n)) for n in range(ranks)]
            cores = {CORES_VARIABLE: cores_by_rank(ranks)}
            with real_engine.stock(*flags, *_STOCK, env=replay.environment | cores) as server:
                _, stock_agents = _run_sessions(server, replay)
            results[f"--dp-size {ranks}"] = {
                "stock": _computed(stock_agents) / least,
                "descant": _computed(agents) / least,
                "busiest_rank_share": max(requests) / sum(requests) if ranks > 1 else 1,
            }
    return results


def _run_sessions(server: servers.Server, replay: Replay) -> tuple[Agent, list[Agent]]:
    """The first agent brings the system prompt in, and is not counted."""
    system_prompt = numbers(random.Random("system"), 4000)
    first, *agents = [Agent(servers.client(server.url), replay, system_prompt, seed) for seed in range(1 + _AGENTS)]
    first.turn()

    def run(agent: Agent) -> None:
        for _ in range(_TURNS):
            agent.turn()

    with ThreadPoolExecutor(_AGENTS) as pool:
        list(pool.map(run, agents))
    return first, agents


def _computed(agents: list[Agent]) -> int:
    return sum(sum(agent.computed()) for agent in agents)
