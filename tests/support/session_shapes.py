"""Draws coding agents' sessions: counts of tokens and pauses, with no text.

The quantiles are those of 550 Claude Code sessions that fit gpt-oss's context, from the public traces of
github.com/callanjfox/kv-cache-tester (Apache-2.0). Each row's first and last values are plausible ends.
"""

import math
from typing import NamedTuple

import numpy

SHARED_TOKENS = 14_000
"""Of each prompt: the tools and instructions that all sessions have in common."""
LONGEST_PAUSE = 300
"""A user who stays away longer has left, and is not one of those being served."""
SECONDS_BETWEEN_SESSIONS = 30

_SHARES = 0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.9999
_RARITIES = [-math.log(1 - share) for share in _SHARES]
_FIRST_PROMPT = 15_000, 17_500, 19_000, 21_700, 35_700, 48_200, 58_700, 90_000
_ADDED = 0, 0, 29, 232, 951, 3028, 15_733, 60_000
_OUTPUT = 50, 103, 136, 206, 387, 789, 3860, 16_000
_AFTER_CALL = 2, 4, 5, 8, 21, 94, 719, 2000
_AFTER_ANSWER = 2, 4, 26, 127, 446, 1744, 11_764, 40_000
_LAST_CONTEXT = 75_000, 122_000, 122_000
"""Least, most and likeliest. A session ends there. The mean context at a step is then near the measured 70,600."""
_STEPS_IN_A_TURN = 22


class StepShape(NamedTuple):
    pause: float
    """Seconds before the step."""
    added: int
    """In a session's first step, the prompt less the shared tokens."""
    output: int
    ends_turn: bool


def draw_session(rng):
    steps, context, last_context = [], SHARED_TOKENS, rng.triangular(*_LAST_CONTEXT)
    while True:
        if steps:
            pause, added = _draw(rng, _AFTER_ANSWER if steps[-1].ends_turn else _AFTER_CALL), _draw(rng, _ADDED)
        else:
            pause, added = 0, _draw(rng, _FIRST_PROMPT) - SHARED_TOKENS
        output, ends_turn = round(_draw(rng, _OUTPUT)), rng.random() < 1 / _STEPS_IN_A_TURN
        context += round(added) + output
        if steps and context > last_context:
            return steps
        steps.append(StepShape(min(pause, LONGEST_PAUSE), round(added), output, ends_turn))


def draw_session_under_way(rng):
    """What is left of a session that a user is met in. Its first step brings all the history so far."""
    candidates = [draw_session(rng) for _ in range(8)]
    (steps,) = rng.choices(candidates, [len(each) for each in candidates])
    start = rng.randrange(len(steps))
    history = sum(step.added + step.output for step in steps[:start])
    return [steps[start]._replace(pause=0, added=history + steps[start].added), *steps[start + 1 :]]


def _draw(rng, quantiles):
    """From one quantile to the next, values follow a power law."""
    return math.expm1(numpy.interp(rng.expovariate(1), _RARITIES, numpy.log1p(quantiles)))
