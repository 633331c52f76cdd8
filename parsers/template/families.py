"""The model families, one row each. A family's reader, writer and grammar all follow from its row.

Strings are written as the family's template prints them, with slots in braces. Which parts of them are control tokens
is looked up in the model's vocabulary. `family` and `parsers.calls.syntax` explain the fields.

A checkpoint is of the first family whose calls its template writes, so a row names no models.
"""

from dataclasses import replace

from parsers.calls.braces import Braces
from parsers.calls.json_bodies import JsonArguments, JsonObject
from parsers.calls.key_value import KeyValue
from parsers.calls.python_body import PythonKeywords
from parsers.calls.syntax import CallSyntax
from parsers.calls.tree import Tree
from parsers.grammar.subschemas import TYPES
from parsers.template.family import Efforts, Family, Frame, Turn
from parsers.template.tool_prompts import deepseek_tool_prompt
from parsers.template.typescript import kimi_tool_variables

_TIGHT_THINK = Turn(Frame("<think>", "</think>"))
_IM_END = ("<|im_end|>",)
_HERMES_CALLS = CallSyntax("<tool_call>\n{body}\n</tool_call>", JsonObject(), separator="\n")

HERMES = Family("hermes", (_HERMES_CALLS,), stops=_IM_END)
"""It also stands in for a template that no row fits."""

_QWEN_XML = Family(
    "qwen-xml",
    (
        CallSyntax(
            "<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>",
            KeyValue("<parameter={key}>\n{value}\n</parameter>\n", knows_python_words=True),
            separator="\n",
        ),
    ),
    stops=_IM_END,
    efforts=Efforts(flags={"minimal": "low_effort", "low": "low_effort", "medium": "medium_effort"}),
    slips=(_HERMES_CALLS,),
)


def _glm(name: str, gap: str) -> Family:
    pair = f"<arg_key>{{key}}</arg_key>{gap}<arg_value>{{value}}</arg_value>{gap}"
    return Family(
        name,
        (CallSyntax(f"<tool_call>{{name}}{gap}{{body}}</tool_call>", KeyValue(pair), separator=gap),),
        Turn(Frame(f"{gap}<think>", f"</think>{gap}")),
        stops=("<|user|>", "<|observation|>", "<|endoftext|>"),
        efforts=Efforts(unknown_word_means_max=True),
    )


def _deepseek(name: str, calls: CallSyntax) -> Family:
    efforts = Efforts(switch="thinking", words={"max": "max"})
    return Family(name, (calls,), _TIGHT_THINK, ("<｜end▁of▁sentence｜>",), efforts, tool_prompt=deepseek_tool_prompt)


def _deepseek_json(call: str, separator: str) -> CallSyntax:
    section = "<｜tool▁calls▁begin｜>{calls}<｜tool▁calls▁end｜>"
    return CallSyntax(f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>", JsonArguments(), section, separator)


def _dsml(section: str, prefix: str = "｜DSML｜") -> CallSyntax:
    pair = f'<{prefix}parameter name="{{key}}" string="{{type}}">{{value}}</{prefix}parameter>\n'
    return CallSyntax(
        f'<{prefix}invoke name="{{name}}">\n{{body}}</{prefix}invoke>\n',
        KeyValue(pair, type_words=dict.fromkeys(TYPES, "false") | {"string": "true"}, empty="\n"),
        section=f"\n\n<{prefix}{section}>\n{{calls}}</{prefix}{section}>",
        ids="{serial}",  # No prompt shows them, but V4's encoder sorts calls and results by id.
    )


_KIMI_K2 = Family(
    "kimi-k2",
    (
        CallSyntax(
            "<|tool_call_begin|>{id}<|tool_call_argument_begin|>{body}<|tool_call_end|>",
            JsonArguments(),
            section="<|tool_calls_section_begin|>{calls}<|tool_calls_section_end|>",
            ids="functions.{name}:{count}",
        ),
    ),
    _TIGHT_THINK,
    stops=_IM_END,
    efforts=Efforts(switch="thinking"),
    tool_variables=kimi_tool_variables,
)

_KIMI_K3 = Family(
    "kimi-k3",
    (
        CallSyntax(
            '<|open|>call tool="{name}" index="{position}"<|sep|>{body}<|close|>call<|sep|>',
            KeyValue(
                '<|open|>argument key="{key}" type="{type}"<|sep|>{value}<|close|>argument<|sep|>',
                type_words={kind: kind for kind in TYPES} | {"integer": "number"},
                escapes_keys=True,
                whole='<|open|>json type="object"<|sep|>{json}<|close|>json<|sep|>',
            ),
            section="<|open|>tools<|sep|>{calls}<|close|>tools<|sep|>",
        ),
    ),
    Turn(
        Frame("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
        answer=Frame("<|open|>response<|sep|>", "<|close|>response<|sep|>"),
        ending="<|close|>message<|sep|>",
    ),
    stops=("<|end_of_msg|>",),
    efforts=Efforts(switch="thinking", variables=("thinking_effort",)),
)

_MINIMAX_M2 = Family(
    "minimax-m2",
    (
        CallSyntax(
            '<invoke name="{name}">\n{body}</invoke>\n',
            KeyValue('<parameter name="{key}">{value}</parameter>\n'),
            section="\n<minimax:tool_call>\n{calls}</minimax:tool_call>",
        ),
    ),
    stops=("[e~[",),
)

_MINIMAX_M3 = Family(
    "minimax-m3",
    (
        CallSyntax(
            ']<]minimax[>[<invoke name="{name}">{body}]<]minimax[>[</invoke>\n',
            Tree("]<]minimax[>["),
            section="]<]minimax[>[<tool_call>\n{calls}]<]minimax[>[</tool_call>",
        ),
    ),
    Turn(Frame("<mm:think>", "</mm:think>"), closes_skipped_thought=True),
    stops=("[e~[",),
    efforts=Efforts(switch="thinking_mode", on="enabled", off="disabled"),
)

_MISTRAL_CALLS = CallSyntax("[TOOL_CALLS]{name}[ARGS]{body}", JsonArguments(), ids="{serial}")
_MISTRAL_V11_CALLS = replace(_MISTRAL_CALLS, call="[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]{body}")
_MISTRAL_V3_CALLS = CallSyntax("{body}", JsonObject(has_id=True), "[TOOL_CALLS][{calls}]", ", ", ids="{serial}")


def _mistral(name: str, calls: CallSyntax, *slips: CallSyntax) -> Family:
    return Family(name, (calls,), Turn(Frame("[THINK]", "[/THINK]")), stops=("</s>",), slips=slips)


_GEMMA4 = Family(
    "gemma4",
    (CallSyntax("<|tool_call>call:{name}{body}<tool_call|>", Braces('<|"|>')),),
    Turn(Frame("<|channel>thought\n", "\n<channel|>")),
    stops=("<turn|>", "<|tool_response>"),
)

_LLAMA4_JSON = CallSyntax("{body}", JsonObject("parameters"))
_PYTHON_LIST = CallSyntax("{name}{body}", PythonKeywords(), section="[{calls}]", separator=", ")
_LLAMA4 = Family(
    "llama4",
    (
        replace(_LLAMA4_JSON, section="<|python_start|><|python_end|>{calls}"),
        replace(_PYTHON_LIST, section="<|python_start|>[{calls}]<|python_end|>"),
        _LLAMA4_JSON,
        _PYTHON_LIST,
    ),
    Turn(thought=None, ignored=("<|python_start|>", "<|python_end|>")),
    stops=("<|eot|>", "<|eom|>"),
    needs=("<|header_start|>", "<|python_start|>", "<|python_end|>"),
)

_LFM2 = Family(
    "lfm2",
    (replace(_PYTHON_LIST, section="<|tool_call_start|>[{calls}]<|tool_call_end|>"),),
    _TIGHT_THINK,
    stops=_IM_END,
)

_MUSE = Family(
    "muse",
    (
        CallSyntax(
            '<atem:invoke name="{name}">\n{body}</atem:invoke>\n',
            KeyValue('<atem:parameter name="{key}">{value}</atem:parameter>\n'),
            section="<atem:function_calls>\n{calls}</atem:function_calls>",
            separator="<|eom|><|start|>assistant",
            header=" to={name}<|message|>",
        ),
    ),
    Turn(
        Frame(" to=self<|message|>"),
        answer=Frame(" to=user<|message|>"),
        preamble=" to=commentary<|message|>",
        between="<|eom|><|start|>assistant",
    ),
    stops=("<|eot|>",),
    efforts=Efforts(variables=("reasoning_strength", "reasoning_effort")),
    needs=("<|start|>", "<|message|>", "<|eom|>"),
)

_INKLING = Family(
    "inkling",
    (
        CallSyntax(
            "{body}<|end_message|>",
            JsonObject("args", is_canonical=True),
            separator="<|message_model|>",
            header="{name}<|content_invoke_tool_json|>",
        ),
    ),
    Turn(
        Frame("<|content_thinking|>", "<|end_message|>"),
        answer=Frame("<|content_text|>", "<|end_message|>"),
        between="<|message_model|>",
    ),
    stops=("<|content_model_end_sampling|>",),
    needs=("<|message_model|>", "<|content_invoke_tool_json|>", "<|end_message|>"),
)

_ROWS = [
    HERMES,
    _QWEN_XML,
    _glm("glm4.7", gap=""),
    _glm("glm4.5", gap="\n"),
    _deepseek("deepseek-v3.1", _deepseek_json("{name}<｜tool▁sep｜>{body}", separator="")),
    _deepseek("deepseek-v3", _deepseek_json("function<｜tool▁sep｜>{name}\n```json\n{body}\n```", separator="\n")),
    _deepseek("deepseek-v3.2", _dsml("function_calls")),
    _deepseek("deepseek-v4", _dsml("tool_calls")),
    _deepseek("deepseek-v4.1", _dsml("calls", prefix="｜DSML｜ ")),
    _KIMI_K2,
    _KIMI_K3,
    _MINIMAX_M2,
    _MINIMAX_M3,
    _mistral("mistral", _MISTRAL_CALLS, _MISTRAL_V11_CALLS, _MISTRAL_V3_CALLS),
    _mistral("mistral-v11", _MISTRAL_V11_CALLS, _MISTRAL_CALLS, _MISTRAL_V3_CALLS),
    _mistral("mistral-v3", _MISTRAL_V3_CALLS),
    _GEMMA4,
    _LLAMA4,
    _LFM2,
    _MUSE,
    _INKLING,
]
FAMILIES = {family.name: family for family in _ROWS}
