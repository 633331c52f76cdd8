"""Inside a tool loop, each prompt is the last one, then what the model generated, then the new input."""

import dataclasses
import re

import pytest

from parsers.conversation import Assistant, Call, Conversation, Document, Speech, Thought, Tool, ToolResult, User


def action(*numbers):
    # Not the template's layout, so rendering it anew can't give the same tokens.
    entries = (f'{{"tool_call_id":"{number}","tool_name":"f","parameters":{{"a":1}}}}' for number in numbers)
    return f"«act»[{','.join(entries)}]«/act»"


def take_step(model, conversation, tokens, calls=1):
    """Adds a generation and its results to the conversation, as a client that serialises arguments again would."""
    made = [Call(f"call_{len(conversation.messages)}_{index}", "f", '{"a": 1}') for index in range(calls)]
    transcript = model.finished_parser(conversation, tokens).transcript()
    conversation.messages += [Assistant([Thought("Plan"), *made], transcript)]
    conversation.messages += [ToolResult(call, ["done"]) for call in made]


def rendered_anew(model, conversation):
    messages = [Assistant(each.parts) if isinstance(each, Assistant) else each for each in conversation.messages]
    return model.format.render(dataclasses.replace(conversation, messages=messages))


@pytest.mark.parametrize("effort", [None, "high", "none"])
@pytest.mark.parametrize("documents", [[], [Document("doc", {"text": "x"})]])
def test_a_tool_loop_only_appends(model, effort, documents):
    old = Call("old", "f", "{}")
    history = [User(["Hi"]), Assistant([old]), ToolResult(old, ["ok"]), Assistant([Speech("Hello")]), User(["Go"])]
    conversation = Conversation(history, [Tool("f")], effort=effort, documents=documents)
    for number in range(1 + len(documents), 12, 2):
        prompt, output = list(model.format.render(conversation)), action(number, number + 1) + "«end»"
        tokens = model.encode(output) if effort == "none" else model.output("«think»Plan«/think»" + output)
        tokens = model.bytewise(tokens)
        take_step(model, conversation, tokens, calls=2)
        following = list(model.format.render(conversation))
        assert following[: len(prompt) + len(tokens)] == prompt + tokens
        new_input = model.vocabulary.decode(following[len(prompt) + len(tokens) :])
        assert new_input.startswith("<|START_OF_TURN_TOKEN|><|SYSTEM_TOKEN|><|START_TOOL_RESULT|>")
        assert f'"tool_call_id": "{number + 1}"' in new_input


def test_any_stop_token_is_replayed_as_the_end_of_the_turn(model):
    parser = model.finished_parser(Conversation([User(["Go"])], [Tool("f")]), model.output(action(0) + "«eos»"))
    assert list(parser.transcript()) == model.output(action(0) + "«end»")


def test_results_and_citations_use_the_numbers_that_the_model_wrote(model):
    conversation = Conversation([User(["Go"])], [Tool("f")])
    prompt, tokens = list(model.format.render(conversation)), model.output(action(0, 7) + "«end»")
    take_step(model, conversation, tokens, calls=2)
    following = list(model.format.render(conversation))
    assert following[: len(prompt) + len(tokens)] == prompt + tokens
    assert re.findall(r'"tool_call_id": "(\d+)",\s+"results"', model.vocabulary.decode(following)) == ["0", "7"]
    [citation] = model.parse(conversation, "«text»<co>a</co: 7:[0]>«/text»«end»").citations
    assert [source.id for source in citation.sources] == [conversation.messages[-1].call.id]


@pytest.mark.parametrize(
    "change",
    [
        lambda conversation: {"messages": [*conversation.messages, Assistant([Speech("Done.")]), User(["More"])]},
        lambda conversation: {"messages": [conversation.messages[0], *conversation.messages[3:]]},
        lambda conversation: {"documents": [Document("doc", {"text": "x"})]},
        lambda conversation: {"effort": "none"},
    ],
    ids=["turn finished", "history cut", "documents added", "reasoning switched off"],
)
def test_a_transcript_that_no_longer_fits_is_rendered_anew(model, change):
    conversation = Conversation([User(["Go"])], [Tool("f")])
    for number in range(2):
        take_step(model, conversation, model.output(f"«think»Plan«/think»{action(number)}«end»"))
    assert model.format.render(conversation) != rendered_anew(model, conversation)
    changed = dataclasses.replace(conversation, **change(conversation))
    assert model.format.render(changed) == rendered_anew(model, changed)
