"""A long history that is rendered in stretches gives the template's own prompt, at the cost of what is new."""

import dataclasses
import random

import pytest

from parsers.conversation import Assistant, Call, Conversation, Instruction, Speech, Thought, ToolResult, User
from parsers.registry import load_format
from parsers.template.jinja import ChatTemplate
from tests.support.families import CASE, SETTINGS, with_speed_marks
from tests.support.family_checks import TOOLS

RESCANNING = [CASE[name] for name in ("gemma4", "deepseek-v3.2", "glm5.3", "kimi-k3", "muse-glimmer", "inkling")]


def step(rng, calls=1):
    """Few words, so that neighbouring messages are often alike."""
    words = ["a", "a", " b\n", ""]
    made = [Call(f"id{rng.random()}", rng.choice(TOOLS).name, f'{{"old": "{rng.random():.1}"}}') for _ in range(calls)]
    parts = [kind(text) for kind in (Thought, Speech) if (text := rng.choice(words))]
    return [Assistant([*parts, *made]), *(ToolResult(call, [rng.choice(words)]) for call in made)]


def growing_history(rng):
    messages = [Instruction("system", "Work."), User(["Go."])]
    kinds = ["loop", "loop", "loop", "chat", "steer", "instruction", "wide"] * 2
    for kind in rng.sample(kinds, len(kinds)):
        if kind == "loop":
            for _ in range(rng.randrange(1, 14)):
                messages += step(rng, rng.choice([1, 1, 2]))
        elif kind == "chat":
            messages += [Assistant([Thought("Hm."), Speech("Done.")]), User(["More."])] * rng.randrange(1, 12)
        elif kind == "wide":
            messages += step(rng, 18)
        else:
            messages.append(User(["Stop."]) if kind == "steer" else Instruction("developer", "Hurry."))
        yield list(messages)


def rendered_whole(files, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("parsers.template.jinja._rescans_messages", lambda tree: False)
        return load_format(files, SETTINGS)


@pytest.mark.parametrize("case", with_speed_marks(RESCANNING))
@pytest.mark.parametrize("seed", range(2))
def test_the_prompt_is_the_templates_own(case, seed, monkeypatch):
    whole, rng = rendered_whole(case.files(), monkeypatch), random.Random(seed)
    for messages in growing_history(rng):
        conversation = Conversation(messages, TOOLS, effort=rng.choice(["high", "high", "none"]))
        assert case.model.render(conversation) == whole.render(conversation)


@pytest.mark.parametrize("case", with_speed_marks(RESCANNING))
def test_a_next_step_gives_the_template_only_a_few_messages(case, monkeypatch):
    rng, sizes, render = random.Random(0), [], ChatTemplate.render
    messages = [User(["Go."]), *(message for _ in range(200) for message in step(rng))]
    case.model.render(Conversation(messages, TOOLS))

    def counted(self, messages, *arguments):
        sizes.append(len(messages))
        return render(self, messages, *arguments)

    monkeypatch.setattr(ChatTemplate, "render", counted)
    case.model.render(Conversation(messages + step(rng), TOOLS))
    assert 0 < sum(sizes) < 40


def test_a_template_that_numbers_its_messages_is_rendered_whole(monkeypatch):
    files = CASE["deepseek-v3.2"].files()
    numbering = files.chat_template.replace("'\\n<result>'", "'\\n<result>' ~ loop.index ~ ''")
    assert numbering != files.chat_template
    files = dataclasses.replace(files, chat_template=numbering)
    *_, messages = growing_history(random.Random(0))
    model, conversation = load_format(files, SETTINGS), Conversation(messages, TOOLS)
    assert "<result>" in model.vocabulary.decode(model.render(conversation))
    assert model.render(conversation) == rendered_whole(files, monkeypatch).render(conversation)
