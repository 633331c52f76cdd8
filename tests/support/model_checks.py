"""What every architecture has to do on the real engine. The weights are random, so only grammars give structure."""

import io
import itertools
import json
import os.path
import random
from typing import NamedTuple

import jsonschema
import PIL.Image

from tests.support import pictures, reference, wire

# Every value is bounded, or random weights would never close it.
TRIP = {
    "type": "object",
    "properties": {"city": {"type": "string", "pattern": "^[A-Z][a-z]{3,8}$"}, "days": {"enum": [1, 7, 14]}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
FORCED_CALL = {
    "tools": wire.tools("chat", "book", parameters=TRIP, strict=True),
    "tool_choice": {"type": "function", "function": {"name": "book"}},
    "max_tokens": 600,
    "return_token_ids": True,
}


class Step(NamedTuple):
    prompt: list[int]
    """With one placeholder for each image."""
    drawn: list[int]
    prompt_tokens: int
    cached_tokens: int


class Session:
    """An agent on Chat that sends back all that it was given. Each request forces a strict call."""

    def __init__(self, server, system_prompt, reasoning_tokens=5, **fields):
        self._http = server.http
        self._fields = FORCED_CALL | {"reasoning": {"max_tokens": reasoning_tokens}} | fields
        self.messages = [{"role": "system", "content": system_prompt}]
        self.steps = []

    def say(self, content):
        self.messages.append({"role": "user", "content": content})

    def call(self, result):
        choice = self._ask()
        assert choice["finish_reason"] == "tool_calls"
        [call] = choice["message"]["tool_calls"]
        assert call["function"]["name"] == "book"
        jsonschema.validate(json.loads(call["function"]["arguments"]), TRIP)
        self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    def answer(self):
        """Ends the turn. Random weights never would, so their reply is cut off, and the history gets another."""
        self._ask(max_tokens=4)
        self.messages[-1] = {"role": "assistant", "content": "Done."}

    def _ask(self, **fields):
        reply = wire.post(self._http, wire.CHAT, messages=self.messages, seed=len(self.steps), **self._fields | fields)
        [choice], usage = reply.json()["choices"], reply.json()["usage"]
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        self.steps.append(
            Step(choice["prompt_token_ids"], choice["response_token_ids"], usage["prompt_tokens"], cached)
        )
        self.messages.append(choice["message"])
        return choice


def check_tool_loop(server, question="Book two trips.", slack=0, **fields):
    """Each prompt repeats the last one's ids and its reply's, and all but `slack` of those are cached.

    Random weights spell words in tokens that no tokenizer would choose, so a reply that was encoded again would miss.
    """
    session = Session(server, "You book trips.", **fields)
    session.say(question)
    for number in range(2):
        session.call(f"Booked, as number {number}.")
    for last, step in itertools.pairwise(session.steps):
        read = last.prompt + last.drawn[:-1]  # The engine never reads the stop token.
        assert step.prompt[: len(read)] == read
        read_tokens = last.prompt_tokens + len(last.drawn) - 1
        assert step.cached_tokens >= read_tokens - slack, (
            f"{step.cached_tokens} were cached, after a prompt of {last.prompt_tokens} and a reply of {len(last.drawn)}"
        )


def prefilled_and_least(steps):
    """For each step, the prompt tokens that were computed, and those that a perfect prefix cache would compute."""
    seen, counts = [[]], []
    for prompt, drawn, _, cached in steps:
        shared = max(len(os.path.commonprefix([prompt, earlier])) for earlier in seen)  # noqa: RUF071
        counts.append((len(prompt) - cached, len(prompt) - shared))
        seen.append(prompt + drawn[:-1])
    return counts


def noise(seed, size):
    return PIL.Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))


def image_part(image):
    content = io.BytesIO()
    image.save(content, "PNG")
    return {"type": "image_url", "image_url": {"url": pictures.data_url(content.getvalue())}}


def question_with_an_image():
    return [image_part(noise(3, (64, 64))), {"type": "text", "text": "Book two trips to this place."}]


def check_images(server, model, processor):
    """Two images side by side, and a third after some text. The engine reads what the model's processor makes."""
    import torch

    images = [noise(0, (96, 64)), noise(1, (64, 128)), noise(2, (64, 64))]
    first, second, third = map(image_part, images)
    content = [first, second, {"type": "text", "text": "And this?"}, third]
    asked = {"temperature": 0, "max_tokens": 4, "logprobs": True, "return_token_ids": True}
    reply = wire.post(server.http, wire.CHAT, messages=[{"role": "user", "content": content}], **asked).json()
    [choice] = reply["choices"]

    text = processor.tokenizer.decode(choice["prompt_token_ids"])
    inputs = dict(processor(text=[text], images=[images], add_special_tokens=False, return_tensors="pt"))
    prompt, drawn = inputs.pop("input_ids")[0].tolist(), choice["response_token_ids"]
    assert reply["usage"]["prompt_tokens"] == len(prompt)
    del inputs["attention_mask"]
    if "mm_token_type_ids" in inputs:
        inputs["mm_token_type_ids"] = torch.nn.functional.pad(inputs["mm_token_type_ids"], (0, len(drawn) - 1))
    logprobs = [entry["logprob"] for entry in choice["logprobs"]["content"]]
    reference.assert_greedy(reference.logits(model, prompt, drawn, **inputs), drawn, logprobs)
