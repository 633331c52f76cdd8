"""Each SDK runs its snippet from docs/clients.md through reasoning, a call and an answer."""

import sys

import pytest

from tests.clients.installs import node, run
from tests.clients.snippets import edited, set_up
from tests.support.harmony import call, final, think

pytestmark = pytest.mark.slow

AGENTS, VERCEL, LANGCHAIN = "OpenAI Agents SDK", "Vercel AI SDK", "LangChain"
QUESTION, ANSWER = "What is the weather in Münster?", "Münster 是晴天 🦆"
# Clients that serialise arguments again lose this spacing, and an exact prefix needs it back.
REASONING, CALL = think("查一下 the weather."), call("get_weather", '{ "city":  "Münster" }')
RESULT = "<|start|>functions.get_weather to=assistant<|channel|>commentary<|message|>Sunny in Münster<|end|>"
VERCEL_STATELESS = "stopWhen:", "providerOptions: { openai: { store: false, forceReasoning: true } }, stopWhen:"


@pytest.fixture
def play(engine):
    return engine.stage(REASONING + CALL, think("Now I know.") + final(ANSWER))


@pytest.fixture
def run_snippet(play, tmp_path):
    """Returns what the snippet printed. Each edit is the text to replace and its replacement."""

    def run_it(heading, server, *edits):
        folder, snippet = set_up(heading, server)
        for old, new in (*edits, (QUESTION, f"{QUESTION} {play.marker}")):
            snippet = edited(snippet, old, new)
        if heading == VERCEL:
            (tmp_path / "node_modules").symlink_to(folder / "node_modules")
            done = run([node(), "--input-type=module", "--eval", snippet], tmp_path)
        else:  # -S keeps Descant's own packages out of sight.
            done = run([sys.executable, "-S", "-c", snippet], tmp_path, PYTHONPATH=str(folder))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run_it


def assert_the_second_prompt_extends_the_first(play):
    first, second = play.prompts
    assert second == f"{first}{REASONING}{CALL}{RESULT}<|start|>assistant"


@pytest.mark.parametrize(
    ("heading", "edits"),
    [
        pytest.param(AGENTS, [], id="agents"),
        pytest.param(AGENTS, [("OpenAIResponsesModel", "OpenAIChatCompletionsModel")], id="agents-chat"),
        pytest.param(VERCEL, [], id="vercel"),
        pytest.param(VERCEL, [VERCEL_STATELESS], id="vercel-stateless"),
        pytest.param(LANGCHAIN, [("ChatOpenAI(", "ChatOpenAI(use_responses_api=True, ")], id="langchain-responses"),
        pytest.param("openai_chat.py", [], id="openai-chat"),
        pytest.param("openai_responses.py", [], id="openai-responses"),
    ],
)
def test_reasoning_returns_without_the_call_record(run_snippet, server, play, heading, edits):
    assert run_snippet(heading, server, *edits) == ANSWER
    assert_the_second_prompt_extends_the_first(play)


@pytest.mark.parametrize("edits", [[], [("ChatOpenAI(", "ChatOpenAI(streaming=True, ")]], ids=["whole", "streamed"])
def test_the_call_record_restores_what_langchain_drops(run_snippet, summary_server, play, edits):
    assert run_snippet(LANGCHAIN, summary_server, *edits) == ANSWER
    assert_the_second_prompt_extends_the_first(play)


def test_langchain_goes_on_without_its_reasoning_where_there_is_no_record(run_snippet, server, play):
    assert run_snippet(LANGCHAIN, server) == ANSWER
    assert RESULT in play.prompts[1] and REASONING not in play.prompts[1]


@pytest.mark.parametrize(("fixture", "shown"), [("server", ""), ("summary_server", "Now I know.")])
def test_vercel_shows_only_reasoning_that_comes_as_a_summary(run_snippet, request, play, fixture, shown):
    show_reasoning = "write(text);", "write(text); console.log('|' + (await result.reasoningText ?? ''));"
    assert run_snippet(VERCEL, request.getfixturevalue(fixture), show_reasoning) == f"{ANSWER}|{shown}"
    assert_the_second_prompt_extends_the_first(play)
