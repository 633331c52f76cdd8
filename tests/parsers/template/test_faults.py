"""What real models are known to write, beside what their templates would."""

import json

import pytest

from parsers.conversation import Tool, ToolChoice
from tests.support.constraints import STRING, record
from tests.support.families import CASE
from tests.support.family_checks import TOOLS, ask, tokens_of
from tests.support.parsing import parse
from tests.support.text_formats import read

pytestmark = pytest.mark.slow
ROME = ("weather", {"city": "Rome"})
PING = ("ping", {})
QWEN_CALL = "<function=weather>\n<parameter=city>\nRome\n</parameter>\n</function>"
GLM_CALL = "<tool_call>weather<arg_key>city</arg_key><arg_value>Rome</arg_value></tool_call>"
DSML_OPENING = '<｜DSML｜invoke name="weather">\n<｜DSML｜parameter name="city" string="true">Rome'
DSML_CALL = DSML_OPENING + "</｜DSML｜parameter>\n</｜DSML｜invoke>\n"
M2_CALL = '<invoke name="weather">\n<parameter name="city">Rome</parameter>\n</invoke>\n'
QUOTE = '<|"|>'


def kimi_call(call_id):
    call = f'<|tool_call_begin|>{call_id}<|tool_call_argument_begin|>{{"city": "Rome"}}<|tool_call_end|>'
    return f"</think><|tool_calls_section_begin|>{call}<|tool_calls_section_end|>"


def gemma_call(arguments):
    return f"<|tool_call>call:weather{{{arguments}}}<tool_call|>"


# The case, its output, and then the reasoning, text and calls that it means.
OUTPUTS = [
    ("qwen3.5", f"Hm.\n<tool_call>\n{QWEN_CALL}\n</tool_call>", "Hm.", "", [ROME]),
    ("qwen3-coder", f"So: {QWEN_CALL}\n</tool_call>", "", "So:", [ROME]),
    ("qwen3-coder", "<tool_call>\n<function=weather>\n<parameter=city>Rome</parameter></function>", "", "", [ROME]),
    (
        "qwen3-coder",
        "<tool_call>\n<function=weather>\n<parameter=city>\nRome\n</function>\n</tool_call>",
        "",
        "",
        [ROME],
    ),
    ("qwen3-coder", '<tool_call>\n{"name": "weather", "arguments": {"city": "Rome"}}\n</tool_call>', "", "", [ROME]),
    ("qwen3-coder", "Write <function=other> there.", "", "Write <function=other> there.", []),
    ("glm4.7", f"Hm.{GLM_CALL}", "Hm.", "", [ROME]),
    ("glm4.7", f"</think><tool_call>ping</tool_call>{GLM_CALL}", "", "", [PING, ROME]),
    ("glm4.5", f"\n<think></think>\n{GLM_CALL}", "", "", [ROME]),
    ("deepseek-v4", f"</think>So:\n\n{DSML_CALL}</｜DSML｜tool_calls>", "", "So:", [ROME]),
    ("deepseek-v4", "</think>Done.\n\n<｜DSML｜tool_calls>\n</｜DSML｜tool_calls>", "", "Done.", []),
    ("deepseek-v4", "</think>Done.</｜DSML｜invoke>\n</｜DSML｜tool_calls>", "", "Done.", []),
    ("deepseek-v4", f"</think>\n\n<｜DSML｜tool_calls>\n{DSML_OPENING}</｜DSML｜para", "", "", [ROME]),
    ("deepseek-v4", f"Hm.\n\n<｜DSML｜tool_calls>\n{DSML_CALL}</｜DSML｜tool_calls>", "Hm.", "", [ROME]),
    *(("kimi-k2.5", kimi_call(call_id), "", "", [ROME]) for call_id in ("functions_weather_3", "weather:3", "3")),
    ("minimax-m2", f"Hm.\n<minimax:tool_call>\n{M2_CALL}</minimax:tool_call>", "Hm.", "", [ROME]),
    ("mistral-medium", '[TOOL_CALLS]ping[ARGS]{}[TOOL_CALLS]weather[ARGS]{"city": "Rome"}', "", "", [PING, ROME]),
    ("mistral-medium", '[TOOL_CALLS]weather[ARGS]{"city": "Rome"} One {moment}.', "", "One {moment}.", [ROME]),
    ("mistral-medium", '[TOOL_CALLS]weather[CALL_ID]a1[ARGS]{"city": "Rome"}', "", "", [ROME]),
    ("gemma4", gemma_call(f"city:Rome{QUOTE}"), "", "", [ROME]),
    ("gemma4", gemma_call(f"city:a, b{QUOTE},days:2"), "", "", [("weather", {"city": "a, b", "days": 2})]),
    ("gemma4", gemma_call(f"{QUOTE}city{QUOTE}:{QUOTE}Rome{QUOTE}"), "", "", [ROME]),
    ("gemma4", gemma_call('city:"Rome"'), "", "", [ROME]),
    ("gemma4", f"call:weather{{city:{QUOTE}Rome{QUOTE}}}<tool_call|>", "", "", [ROME]),
    ("gemma4", "call: me later", "", "call: me later", []),
    ("llama4", '[weather(city="Rome"), ping()]', "", "", [ROME, PING]),
    ("llama4", "<|python_start|>[weather(city='Rome')]<|python_end|>", "", "", [ROME]),
    ("llama4", "[a link](here)", "", "[a link](here)", []),
    ("lfm2.5", "<|tool_call_start|>[weather(metric=true)]<|tool_call_end|>", "", "", [("weather", {"metric": True})]),
]


def meaning(parsed):
    calls = [(name, json.loads(arguments)) for name, arguments in parsed.calls]
    return parsed.reasoning.strip(), parsed.text.strip(), calls


@pytest.mark.parametrize(("label", "output", "reasoning", "text", "calls"), OUTPUTS)
def test_an_output_is_read_as_it_was_meant(label, output, reasoning, text, calls):
    case = CASE[label]
    assert meaning(read(case.model, ask(case), output)) == (reasoning, text, calls)


@pytest.mark.parametrize("label", ["deepseek-v4", "glm4.7", "gemma4", "minimax-m3"])
def test_with_no_tool_to_call_no_control_token_is_shown(label):
    case = CASE[label]
    output = tokens_of(case.model, case.reply(case.model, [ROME], "Hm."))
    parsed = parse(case.model.parser(ask(case, TOOLS, tool_choice=ToolChoice("none"))), output)
    assert not parsed.calls and not case.model.vocabulary.control_pattern.search(parsed.text)


NULLABLE = {"type": ["string", "null"]}
TYPED = [
    (STRING, "None", "None"),
    (STRING, '"quoted"', '"quoted"'),
    ({"type": "boolean"}, "True", True),
    ({"type": "boolean"}, "false", False),
    ({"type": "number"}, "1.10", 1.1),
    ({"type": "integer"}, "about 3", "about 3"),
    ({"type": "array"}, "['a', True]", ["a", True]),
    (NULLABLE, "null", None),
    (NULLABLE, "none", "none"),
    (NULLABLE, "12", "12"),
    ({"anyOf": [STRING, {"type": "integer"}]}, "12", 12),
    ({"anyOf": [STRING, {"type": "integer"}]}, "1.10", "1.10"),
    ({"$ref": "#/$defs/Version"}, "2", "2"),
    ({"enum": ["1", 2]}, "1", "1"),
    ({}, '{"a": 1}', {"a": 1}),
    ({}, "NaN", "NaN"),
]


@pytest.mark.parametrize(("schema", "written", "value"), TYPED)
def test_the_schema_gives_a_value_its_type(schema, written, value):
    case = CASE["qwen3-coder"]
    tool = Tool("set", parameters=record(to=schema) | {"$defs": {"Version": STRING}})
    output = f"<tool_call>\n<function=set>\n<parameter=to>\n{written}\n</parameter>\n</function>\n</tool_call>"
    [(_, arguments)] = read(case.model, ask(case, [tool]), output).calls
    assert json.dumps(json.loads(arguments)) == json.dumps({"to": value})
