import pytest

from parsers.conversation import Assistant, Call, Conversation, Instruction, OutputFormat, Tool, ToolResult, User
from runtime.generation.caller import Caller
from runtime.generation.output import Listener
from runtime.generation.plan import Sampling
from runtime.responses.loop import Loop
from runtime.responses.summary import Summariser
from tests.support.every_format import SETUPS
from tests.support.stepped_engine import serve, settle


@pytest.mark.slow
@pytest.mark.parametrize("setup", SETUPS, ids=str)
async def test_every_format_summarises_a_tool_loop_from_its_cached_prompt(setup):
    service, call = serve(setup.load()), Call("call_1", "find", "{}")
    messages = [Instruction("system", "Be brief."), User(["Find it."]), Assistant([call]), ToolResult(call, ["Here."])]
    conversation = Conversation(messages, [Tool("find")], output_format=OutputFormat())
    cached = service.vocabulary.decode(await service.render(Caller(), conversation, "input"))
    summariser = Summariser(service, Caller(), conversation, Sampling())
    await summariser.prepare()
    summaries = []

    async def course(loop):
        summaries.append(await summariser.summarise(loop, Listener()))

    Loop(service).start(course)
    await settle()
    await service.engine.play(service.engine.receivers[0], [service.vocabulary.encode(" It was found.")])
    assert summaries == ["It was found."]
    prompt = service.vocabulary.decode(service.engine.requests[0].prompt)
    assert prompt.startswith(cached.partition("Here.")[0] + "Here.")
