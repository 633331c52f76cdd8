"""Run by test_server_tools.py, with the SDKs' own environment. It prints each answer, and each call that it takes."""

import asyncio
import sys

import agents
import openai

base_url, desk_url, *staged_questions = sys.argv[1:]
questions = iter(staged_questions)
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


def run_program(request):
    print("exec", request.data.action.command)
    return "/home"


class Editor:
    def create_file(self, operation):
        print("create", operation.path)


async def with_the_openai_sdk():
    body = {"model": "gpt-oss", "tools": [DESK | {"require_approval": "never"}, CODE, {"type": "web_search"}]}
    async with client.responses.stream(input=next(questions), **body) as stream:
        print((await stream.get_final_response()).output_text)

    background = await client.responses.create(input=next(questions), background=True, **body)
    async for _ in await client.responses.retrieve(background.id, stream=True):
        pass
    print((await client.responses.retrieve(background.id)).output_text)

    async with client.responses.connect() as connection:
        await connection.response.create(input=next(questions), **body)
        async for event in connection:
            if event.type in ("response.completed", "response.failed", "error"):
                break
        print(event.response.output_text)


async def with_the_agents_sdk():
    agents.set_tracing_disabled(True)
    agent = agents.Agent(
        name="clerk",
        model=agents.OpenAIResponsesModel("gpt-oss", client),
        tools=[
            agents.HostedMCPTool(DESK | {"require_approval": "always"}, on_approval_request=approve),
            agents.CodeInterpreterTool(CODE),
            agents.WebSearchTool(),
            agents.ShellTool(executor=run_shell),
            agents.LocalShellTool(executor=run_program),
            agents.ApplyPatchTool(editor=Editor()),
        ],
    )
    print((await agents.Runner.run(agent, next(questions))).final_output)
    streamed = agents.Runner.run_streamed(agent, next(questions))
    async for _ in streamed.stream_events():
        pass
    print(streamed.final_output)


async def main():
    await with_the_openai_sdk()
    await with_the_agents_sdk()


asyncio.run(main())
