"""Run by test_server_tools.py, with the SDKs' own environment. It prints each answer, and each call that it takes."""

import asyncio
import sys

import agents
import openai

base_url, desk_url, sdk_question, whole_question, streamed_question = sys.argv[1:]
DESK = {"type": "mcp", "server_label": "desk", "server_url": desk_url}
CODE = {"type": "code_interpreter", "container": {"type": "auto"}}
# The SDK then checks every event and item against its types.
client = openai.AsyncOpenAI(base_url=f"{base_url}/v1", api_key="none", _strict_response_validation=True)


def approve(request):
    print("approve", request.data.name)
    return {"approve": True}


def run_shell(request):
    print("run", request.data.action.commands)
    return "a.txt"


class Editor:
    def create_file(self, operation):
        print("create", operation.path)


async def main():
    tools = [DESK | {"require_approval": "never"}, CODE, {"type": "web_search"}]
    async with client.responses.stream(model="gpt-oss", input=sdk_question, tools=tools) as stream:
        print((await stream.get_final_response()).output_text)

    agents.set_tracing_disabled(True)
    agent = agents.Agent(
        name="clerk",
        model=agents.OpenAIResponsesModel("gpt-oss", client),
        tools=[
            agents.HostedMCPTool(DESK | {"require_approval": "always"}, on_approval_request=approve),
            agents.CodeInterpreterTool(CODE),
            agents.WebSearchTool(),
            agents.ShellTool(executor=run_shell),
            agents.ApplyPatchTool(editor=Editor()),
        ],
    )
    print((await agents.Runner.run(agent, whole_question)).final_output)
    streamed = agents.Runner.run_streamed(agent, streamed_question)
    async for _ in streamed.stream_events():
        pass
    print(streamed.final_output)


asyncio.run(main())
