"""What `--strict-headers` adds to the scheduler's CPU time, measured on xgrammar itself with gpt-oss's vocabulary."""

import time

import xgrammar

from parsers.conversation import Tool
from scripts.benchmark.measures import TOOL, Figures, prose
from tests.support import o200k
from tests.support.every_format import SETUPS, ask
from tests.support.grammar_walk import Walker
from tests.support.harmony import call, think


def measure_strict_headers() -> dict[str, Figures]:
    harmony = next(setup for setup in SETUPS if setup.label == "harmony")
    walker = Walker(harmony.folder())
    tools = [Tool(f"tool_{number}", TOOL["description"], TOOL["parameters"]) for number in range(20)]
    grammar = harmony.load(strict_headers=True).grammar(ask(*tools))
    tokens = o200k.encode(think(prose(1000)) + call("tool_7", f'{{"text": "{prose(500)}"}}'))
    mask = xgrammar.allocate_token_bitmask(1, walker.size)

    began = time.process_time()
    matcher = walker.matcher(grammar)
    compiled = time.process_time()
    for token in tokens:
        matcher.fill_next_token_bitmask(mask)
        assert matcher.accept_token(token)
    each_token = (time.process_time() - compiled) / len(tokens)
    return {"20 tools": {"compile_ms": (compiled - began) * 1e3, "token_us": each_token * 1e6}}
