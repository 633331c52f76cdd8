"""A model with random weights, where only the grammar can produce structure. `--grammar-requests` sets the count."""

import contextlib
import json
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from tests.support import checkpoints, data, o200k, real_engine, servers, wire
from tests.support.operations import check_operations

pytestmark = pytest.mark.sglang


def strict_object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


TREE = strict_object(size={"type": "integer"}, left={"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Tree"}]})
SCHEMAS = [
    strict_object(city={"type": "string"}, unit={"enum": ["°C", "°F"]}),
    strict_object(days={"type": "integer", "minimum": 1, "maximum": 14}, exact={"type": "boolean"}),
    strict_object(tags={"type": "array", "items": {"type": "string", "maxLength": 5}, "minItems": 1, "maxItems": 3}),
    strict_object(code={"type": "string", "pattern": "^[A-Z]{2}-\\d{3}$"}, on={"type": "string", "format": "date"}),
    strict_object(tree={"$ref": "#/$defs/Tree"}, price={"type": ["number", "null"]}) | {"$defs": {"Tree": TREE}},
]
NAMES = ["weather", "book", "files.read"]
PATTERN = "(add|drop) [a-z]{1,8}"
# Without a push toward the tokens that close things, random weights would write one string for ever.
CLOSERS = {'"': 12, "}": 9, "]": 9, ",": 6, "<|end|>": 10, "<|call|>": 10, "<|return|>": 10}
KINDS = ["required", "named", "allowed", "single", "auto", "none", "schema", "object", "schema-or-call", "custom"]


class Case:
    def __init__(self, seed, schemas):
        chance = random.Random(seed)
        self.seed, self.kind, self.mode = seed, KINDS[seed % len(KINDS)], chance.choice(wire.MODES)
        self.is_chat = self.mode.startswith("chat")
        self.schemas = dict(zip(NAMES, chance.sample(schemas, 3), strict=True))
        self.answer_schema = {"type": "object"} if self.kind == "object" else chance.choice(schemas)
        self.allowed = chance.sample(NAMES, {"named": 1, "allowed": 2}.get(self.kind, 3))
        self.budget = chance.randrange(1, 12)

    def body(self):
        tools = [self._typed("function", name=name, parameters=s, strict=True) for name, s in self.schemas.items()]
        named = [self._typed("function", name=name) for name in self.allowed]
        grammar = self._typed("grammar", syntax="regex", definition=PATTERN)
        schema = self._format(self._typed("json_schema", name="answer", schema=self.answer_schema, strict=True))
        asked = {
            "required": {"tool_choice": "required"},
            "named": {"tool_choice": named[0]},
            "allowed": {"tool_choice": self._typed("allowed_tools", mode="required", tools=named)},
            "single": {"tool_choice": "required", "parallel_tool_calls": False},
            "auto": {},
            "none": {"tool_choice": "none"},
            "schema": schema | {"tools": []},
            "object": self._format({"type": "json_object"}) | {"tools": []},
            "schema-or-call": schema,
            "custom": {"tools": [self._typed("custom", name="edit", format=grammar)], "tool_choice": "required"},
        }[self.kind]
        sampling = {"seed": self.seed, "logit_bias": {o200k.encode(text)[0]: bias for text, bias in CLOSERS.items()}}
        limits = {"max_tokens" if self.is_chat else "max_output_tokens": 1000, "reasoning": {"max_tokens": self.budget}}
        return {"tools": tools} | sampling | limits | asked

    def check(self, reply):
        assert reply.finish == ("tool_calls" if reply.calls else "stop")
        if self.kind in ("required", "named", "allowed", "single", "custom"):
            assert len(reply.calls) == 1 if self.kind in ("single", "named") else reply.calls
        elif self.kind in ("none", "schema", "object"):
            assert not reply.calls
        for name, arguments in reply.calls:
            if self.kind == "custom":
                assert name == "edit" and re.fullmatch(PATTERN, arguments)
            else:
                assert name in self.allowed
                validate(arguments, self.schemas[name])
        if self.kind in ("schema", "object", "schema-or-call") and not reply.calls:
            validate(reply.text, self.answer_schema)
        assert reply.calls or reply.text

    def _typed(self, kind, **fields):
        return {"type": kind} | ({kind: fields} if self.is_chat else fields)

    def _format(self, output_format):
        return {"response_format": output_format} if self.is_chat else {"text": {"format": output_format}}


def validate(text, schema):
    jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())


def run_cases(server, seeds, schemas=SCHEMAS):
    def run(seed):
        case = Case(seed, schemas)
        reply = wire.ask(server.http, case.mode, f"Request {seed}", **case.body())
        try:
            case.check(reply)
        except Exception as error:
            error.add_note(f"seed {seed}, {case.kind}, {case.mode}: {reply}")
            raise

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, seeds))


def test_every_request_comes_back_as_asked(embedded, pytestconfig):
    run_cases(embedded, range(pytestconfig.getoption("--grammar-requests")))


@pytest.mark.parametrize("mode", ["chat", "chat-stream"])
def test_a_matcher_that_gives_up_ends_its_own_request_with_the_reason(embedded, mode):
    """After `go`, any text has more readings than llguidance will follow."""
    definition = 'start: "go" e\ne: e e | e e e | /[a-z]/'
    grammar = {"type": "grammar", "grammar": {"syntax": "lark", "definition": definition}}
    tools = [{"type": "custom", "custom": {"name": "edit", "format": grammar}}]
    bias = {str(stop): -100 for stop in [*o200k.EOS, o200k.CONTROLS["<|end|>"]]}
    asked = {"tools": tools, "tool_choice": "required", "reasoning_effort": "none", "logit_bias": bias}
    with ThreadPoolExecutor() as pool:
        others = pool.submit(run_cases, embedded, range(3))
        reply = wire.send(embedded.http, mode, "Hi.", max_tokens=500, **asked)
        error = wire.error_of(reply) if mode == "chat" else wire.events(reply)[-1]["error"]
        others.result()
    assert "its grammar could not be followed to the end" in error["message"]


@pytest.fixture(scope="module")
def stock():
    flags = "--max-total-tokens", 32768, "--incremental-streaming-output", *real_engine.quick_start()
    with real_engine.stock(*flags, "--reasoning-parser", "gpt-oss") as server:
        yield server


@contextlib.contextmanager
def attached_to(engine):
    with servers.started("--engine-url", engine.url, "--model-path", checkpoints.harmony()) as server:
        server.wait_until_up()
        yield server


def test_and_so_it_does_from_an_attached_engine_on_xgrammar(stock):
    with attached_to(stock) as server:
        run_cases(server, range(len(KINDS)))
        assert server.log().count("The engine runs xgrammar") == 1
        assert not [each.path for each in server.process.memory_maps() if "torch" in each.path]
        check_operations(server)  # Here, because a server of its own would take seconds to start.


def test_a_grammar_holds_through_sglangs_router(stock):
    command = sys.executable, "-m", "sglang_router.launch_router"
    flags = "--host", "127.0.0.1", "--worker-urls", stock.url, "--prometheus-host", "127.0.0.1"
    installed = {"PYTHONPATH": str(data.wheel_files("sglang-router==0.3.2"))}
    with servers.started(*flags, "--prometheus-port", servers.free_port(), command=command, env=installed) as router:
        router.wait_until_up("/readiness")
        with attached_to(router) as server:
            asked = {"text": {"format": {"type": "json_schema", "name": "trip", "schema": SCHEMAS[1]}}}
            validate(wire.ask(server.http, "responses", "Hi", reasoning={"max_tokens": 3}, **asked).text, SCHEMAS[1])
            refusal = server.http.post(wire.RESPONSES, json={"input": "Hi", "cache_salt": "mine"})
            assert (refusal.status_code, refusal.json()["error"]["param"]) == (400, "cache_salt")
