"""Random histories, such as agents make."""

import itertools
import random

from parsers.conversation import Assistant, Call, Conversation, Instruction, Speech, Thought, ToolResult, User
from tests.support.family_checks import TOOLS

HISTORIES = 15


def random_history(rng):
    """The messages, and the words in them that any prompt has to show."""
    words = []

    def word():
        words.append(f"word{len(words):03}")
        return words[-1]

    messages = [Instruction("system", word())] if rng.random() < 0.5 else []
    messages.append(User([word()]))
    for _ in range(rng.randrange(1, 7)):
        kind = rng.choice(["question", "instruction", "answer", "answer", "calls", "calls"])
        thought = [Thought("Hm.")] if rng.random() < 0.5 else []
        if kind == "question":
            messages.append(User([word()]))
        elif kind == "instruction":
            messages.append(Instruction("developer", word()))
        elif kind == "answer":
            messages.append(Assistant([*thought, Speech(word())]))
        else:
            speech = [Speech(word())] if rng.random() < 0.5 else []
            calls = [Call(f"id{rng.random()}", "edit", f'{{"old": "{word()}"}}') for _ in range(rng.randrange(1, 3))]
            messages += [Assistant([*thought, *speech, *calls]), *(ToolResult(call, [word()]) for call in calls)]
    return messages, words


def assert_histories_are_shown(model, options):
    for seed in range(HISTORIES):
        messages, words = random_history(random.Random(seed))
        prompt = model.vocabulary.decode(model.render(Conversation(messages, TOOLS, options=options)))
        assert [prompt.count(word) for word in words] == [1] * len(words), (messages, prompt)
        for earlier, later in itertools.pairwise(words):
            assert prompt.index(earlier) < prompt.index(later), (messages, prompt)
