from dataclasses import replace

import pytest

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Instruction,
    OutputFormat,
    Tool,
    ToolChoice,
    ToolResult,
    User,
)
from runtime.agent.assignment import Assignment
from runtime.agent.history import History
from runtime.agent.hosted import HostedTools
from runtime.agent.loop import AgentLoop
from runtime.agent.writer import Writer
from runtime.generation.caller import Caller
from runtime.generation.plan import Sampling
from runtime.settings import Settings
from runtime.telemetry.metrics import Metrics
from runtime.tools.toolbox import Toolbox
from tests.support.every_format import SETUPS
from tests.support.stepped_engine import serve, settle


@pytest.mark.slow
@pytest.mark.parametrize("setup", SETUPS, ids=str)
async def test_every_format_summarises_a_tool_loop_from_its_cached_prompt(setup):
    service, call = serve(setup.load()), Call("call_1", "find", "{}")
    messages = [Instruction("system", "Be brief."), User(["Find it."]), Assistant([call]), ToolResult(call, ["Here."])]
    conversation = Conversation(messages, [Tool("find")], output_format=OutputFormat())
    cached = service.vocabulary.decode(await service.render(Caller(), conversation, "input"))
    hosted = HostedTools(Toolbox(Settings(), Metrics()), service.format)
    frame, history = replace(conversation, messages=[]), History(messages)
    assignment = Assignment(Caller(), "input", history, frame, lambda *_: ToolChoice(), hosted, Sampling(), "compact")
    loop = AgentLoop(service, assignment, Writer())
    await loop.prepare()
    loop.start()
    await settle()
    await service.engine.play(service.engine.receivers[0], [service.vocabulary.encode(" It was found.")])
    assert history.messages[-1].content[0].endswith("\n\nIt was found.")
    prompt = service.vocabulary.decode(service.engine.requests[0].prompt)
    assert prompt.startswith(cached.partition("Here.")[0] + "Here.")
