"""What real models are known to write, beside what their templates would."""

import json

import pytest

from parsers.conversation import Tool, ToolChoice
from tests.support.constraints import STRING, record
from tests.support.families import CASE
from tests.support.family_checks import TOOLS, ask, markup_of_calls, tokens_of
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
    ("gemma4", gemma_call(f"'city':{QUOTE}Rome{QUOTE}"), "", "", [ROME]),
    ("glm4.7", "</think>Write <tool_call>\n...", "", "Write <tool_call>\n...", []),
    ("qwen3-coder", f"<tool_call>\n{QWEN_CALL}\n</tool_call>\n{QWEN_CALL}", "", "", [ROME, ROME]),
    ("gemma4", "call: me later", "", "call: me later", []),
    ("llama4", '[weather(city="Rome"), ping()]', "", "", [ROME, PING]),
    ("llama4", "<|python_start|>[weather(city='Rome')]<|python_end|>", "", "", [ROME]),
    ("llama4", "[a link](here)", "", "[a link](here)", []),
    ("lfm2.5", "<|tool_call_start|>[weather(metric=true)]<|tool_call_end|>", "", "", [("weather", {"metric": True})]),
]

QWEN_CITY, QWEN_DAYS = "<parameter=city>\nRome\n", "<parameter=days>\n2\n</parameter>\n"
M2_CITY, M2_DAYS = '<parameter name="city">Rome', '<parameter name="days">2</parameter>\n'
D, P = "｜DSML｜", "]<]minimax[>["
DSML_CITY = f'<{D}parameter name="city" string="true">Rome'
DSML_DAYS = f'<{D}parameter name="days" string="false">2</{D}parameter>\n'
GLM_DAYS = "<arg_key>days</arg_key><arg_value>2</arg_value>"
K3_PAIR = '<|open|>argument key="%s" type="%s"<|sep|>'
FRAMES = {
    "qwen3": '<tool_call>\n{"name": "weather", "arguments": %s}\n</tool_call>',
    "qwen3-coder": "<tool_call>\n<function=weather>\n%s</function>\n</tool_call>",
    "qwen3-coder-text-tags": "<tool_call>\n<function=weather>\n%s</function>\n</tool_call>",
    "glm4.5": "\n<think></think>\n<tool_call>weather\n%s</tool_call>",
    "mistral-medium": "[TOOL_CALLS]weather[ARGS]%s",
    "glm4.7": "</think><tool_call>weather%s</tool_call>",
    "minimax-m2": '</think>\n<minimax:tool_call>\n<invoke name="weather">\n%s</invoke>\n</minimax:tool_call>',
    "deepseek-v4": f'</think><{D}tool_calls>\n<{D}invoke name="weather">\n%s</{D}invoke>\n</{D}tool_calls>',
    "minimax-m3": f'{P}<tool_call>\n{P}<invoke name="weather">%s{P}</invoke>\n{P}</tool_call>',
    "kimi-k3": '<|close|>think<|sep|><|open|>tools<|sep|><|open|>call tool="weather" index="1"<|sep|>%s'
    "<|close|>call<|sep|><|close|>tools<|sep|>",
    "gemma4": "<|tool_call>call:weather%s<tool_call|>",
    "lfm2.5": "<|tool_call_start|>[weather(%s)]<|tool_call_end|>",
}
WRAPPED = '{"city": "Rome", "days": 2}'
# Ways to get `weather(city="Rome", days=2)` wrong, of which only one reading fits.
SLIPS = [
    *(
        (label, body)
        for label in ("qwen3-coder", "qwen3-coder-text-tags")
        for closing in (
            "",
            "</parameter/>\n",
            "</paramter>\n",
            "</param>\n",
            "</parameter\n",
            "</city>\n",
            "<parameter>\n",
        )
        for body in (QWEN_CITY + closing + QWEN_DAYS, QWEN_DAYS + QWEN_CITY + closing)
    ),
    ("qwen3-coder", f"{QWEN_DAYS}<parameter=city\nRome\n</parameter>\n"),
    ("qwen3-coder", f'<parameter name="city">\nRome\n</parameter>\n{QWEN_DAYS}'),
    ("qwen3-coder", f'<parameter="city">\nRome\n</parameter>\n{QWEN_DAYS}'),
    ("qwen3-coder", "<city>Rome</city>\n<days>2</days>\n"),
    ("qwen3-coder", f"<parameter=arguments>\n{WRAPPED}\n</parameter>\n"),
    ("qwen3-coder", f"{QWEN_CITY}</parameter>\n</function>\n{QWEN_DAYS}"),
    ("glm4.5", f"<arg_key>city</arg_key>\nRome</arg_value>\n{GLM_DAYS}\n"),
    ("minimax-m3", f"{P}<city>Rome</city>{P}<days>2{P}</days>"),
    ("minimax-m3", f"<city>Rome{P}</city>{P}<days>2{P}</days>"),
    ("gemma4", f"{{days:2,city:{QUOTE}Rome}}"),
    ("lfm2.5", "city='Rome'), days=2"),
    *(("minimax-m2", M2_CITY + closing + M2_DAYS) for closing in ("\n", "</parameters>\n")),
    ("minimax-m2", f"{M2_DAYS}<parameter name=city>Rome</parameter>\n"),
    *(("deepseek-v4", DSML_CITY + closing + DSML_DAYS) for closing in ("\n", f"</{D}param>\n", "</parameter>\n")),
    ("deepseek-v4", f'{DSML_DAYS}<{D}parameter name="city">Rome</{D}parameter>\n'),
    ("deepseek-v4", f'<{D}parameter name="arguments" string="false">{WRAPPED}</{D}parameter>\n'),
    ("deepseek-v4", f'<{D}parameter name="input" string="true">{WRAPPED}</{D}parameter>\n'),
    *(
        ("glm4.7", body)
        for city in (
            "<arg_key>city</arg_key>Rome</arg_value>",
            "<arg_key>city<arg_value>Rome</arg_value>",
            "<arg_key>city</arg_key><arg_value>Rome",
            "<arg_key>city</arg_key><arg_value>Rome</arg_key>",
            " city</arg_key><arg_value>Rome</arg_value>",
            "city</arg_key><arg_value>Rome</arg_value>",
        )
        for body in (city + GLM_DAYS, GLM_DAYS + city)
    ),
    ("kimi-k3", f"{K3_PAIR % ('city', 'string')}Rome{K3_PAIR % ('days', 'number')}2<|close|>argument<|sep|>"),
    ("minimax-m3", f"{P}Rome{P}</city>{P}<days>2{P}</days>"),
    ("minimax-m3", f"Rome{P}</city>{P}<days>2{P}</days>"),
    ("minimax-m3", f"{P}<days>2{P}</days>{P}Rome{P}</city>"),
    ("minimax-m3", f"{P}<city>Rome{P}<days>2{P}</days>"),
    ("minimax-m3", f"{P}<days>2{P}<city>Rome{P}</city>"),
    ("minimax-m3", f"{P}<arguments>{P}<city>Rome{P}</city>{P}<days>2{P}</days>{P}</arguments>"),
    ("gemma4", '{days:2,city="Rome"}'),
    ("gemma4", f"(city={QUOTE}Rome{QUOTE}, days=2)"),
    ("gemma4", "(days=2, city='Rome')"),
    ("gemma4", f"{{arguments:{{city:{QUOTE}Rome{QUOTE},days:2}}}}"),
    ("lfm2.5", f"arguments={WRAPPED}"),
    ("qwen3", f'{{"arguments": {WRAPPED}}}'),
]
# And ways in which an argument can't be read.
LOSSES = [
    ("qwen3-coder", f"{QWEN_DAYS}<parameter>\nRome\n</parameter>\n"),
    ("qwen3-coder", f"{QWEN_DAYS}city: Rome\n"),
    ("qwen3-coder", "Rome\n"),
    ("minimax-m2", f"{M2_DAYS}<parameter name=town>Rome</parameter>\n"),
    ("glm4.7", "<arg_value>Rome</arg_value>"),
    ("glm4.7", f"{GLM_DAYS}<arg_value>Rome</arg_value>"),
    ("minimax-m3", f"{P}Rome{P}</town>"),
    ("gemma4", "{days:2,Rome}"),
    ("gemma4", f"{{days:2}},city:{QUOTE}Rome{QUOTE}}}"),
    ("gemma4", f"[{QUOTE}Rome{QUOTE}]"),
    ("lfm2.5", "days=2, 'Rome'"),
    ("qwen3-coder", f"{QWEN_CITY}</parameter>\n<parameter=city>\nBern\n</parameter>\n"),
    ("qwen3-coder", f"{QWEN_CITY}</parameter>\nAnd then:\n{QWEN_DAYS}"),
    ("gemma4", "{detail:{ratio:1,days:2}"),
    ("qwen3", '{"city": "Rome"}, "days": 2}'),
    ("mistral-medium", '{"city": "Rome"}, "days": 2}'),
    ("mistral-medium", '{"city": "Rome"} {"days": 2}'),
]


def read_slip(label, output):
    case = CASE[label]
    parser = case.model.parser(ask(case))
    parse(parser, tokens_of(case.model, output))
    return read(case.model, ask(case), output), parser.repairs


@pytest.mark.parametrize(("label", "body"), SLIPS)
def test_a_slip_is_recovered_and_counted(label, body):
    parsed, repairs = read_slip(label, FRAMES[label] % body)
    assert meaning(parsed) == ("", "", [("weather", {"city": "Rome", "days": 2})])
    assert repairs


@pytest.mark.parametrize(("label", "body"), LOSSES)
def test_a_call_that_has_lost_an_argument_is_not_valid(label, body):
    parsed, repairs = read_slip(label, FRAMES[label] % body)
    [(_, arguments)] = parsed.calls
    assert repairs
    with pytest.raises(json.JSONDecodeError):
        json.loads(arguments)


@pytest.mark.parametrize("lead", ["", "So:\n\n"])
@pytest.mark.parametrize("spelling", ["toolcalls", "tool_call", "function_calls"])
@pytest.mark.parametrize("label", ["deepseek-v4", "minimax-m3"])
def test_a_misspelt_section_is_not_shown(label, spelling, lead):
    case = CASE[label]
    right = "tool_calls" if label == "deepseek-v4" else "tool_call"
    section = markup_of_calls(case.model, [ROME, PING]).strip().replace(right, spelling)
    parsed, repairs = read_slip(label, case.model.wire.thought.closing + lead + section)
    assert meaning(parsed) == ("", lead.strip(), [ROME, PING])
    assert repairs == ([] if spelling == right else ["misspelt_section"])


@pytest.mark.parametrize(
    "arguments", ['{"arguments": {"town": "Rome"}}', '{"arguments": {"city": "Rome"}, "days": 2}', '{"args": 1}']
)
def test_a_wrapper_that_does_not_fit_is_passed_on(arguments):
    parsed, repairs = read_slip("qwen3", FRAMES["qwen3"] % arguments)
    assert (parsed.calls, repairs) == ([("weather", arguments)], [])


def meaning(parsed):
    calls = [(name, json.loads(arguments)) for name, arguments in parsed.calls]
    return parsed.reasoning.strip(), parsed.text.strip(), calls


@pytest.mark.parametrize(("label", "output", "reasoning", "text", "calls"), OUTPUTS)
def test_an_output_is_read_as_it_was_meant(label, output, reasoning, text, calls):
    case = CASE[label]
    assert meaning(read(case.model, ask(case), output)) == (reasoning, text, calls)


@pytest.mark.parametrize("label", ["deepseek-v4", "glm4.7", "gemma4", "minimax-m3"])
def test_with_no_tool_to_call_a_call_is_text(label):
    case = CASE[label]
    output = tokens_of(case.model, case.reply(case.model, [ROME], "Hm."))
    parsed = parse(case.model.parser(ask(case, TOOLS, tool_choice=ToolChoice("none"))), output)
    assert not parsed.calls and "Rome" in parsed.text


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
