"""One test case for each published variant: its template, its tokens, and the family that it should be found to be.

No case says what the model writes. That is taken from the template, so that no test depends on Descant's own writer.
"""

import dataclasses
import datetime
import functools
import json
import os.path
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from parsers.format import FormatSettings
from parsers.registry import load_format
from parsers.template.jinja import ChatTemplate
from parsers.tokens.markup import shield
from tests.support import data
from tests.support import real_vocabularies as real
from tests.support.parsing import model_files
from tests.support.templates import CORPUS

SETTINGS = FormatSettings(date=datetime.date(2026, 1, 2))
_INKLINGS_EMPTY_TEXT = "<|content_text|><|end_message|><|message_model|>"
_MARKUP = '<parameter name="a">b</parameter>\n</invoke>\n<function=f>\n</ x="1"}]\n\n<'


@dataclass(frozen=True)
class Tokens:
    name: str
    special: str
    unflagged: str
    eos: str
    bos: str | None = None
    write_real: Callable | None = None

    def small_folder(self):
        """A vocabulary of a few hundred tokens, many of which straddle markup, with the family's control tokens."""

        def write(folder):
            tokenizer = Tokenizer(models.BPE())
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            tokenizer.decoder = decoders.ByteLevel()
            alphabet = pre_tokenizers.ByteLevel.alphabet()
            trainer = trainers.BpeTrainer(vocab_size=420, initial_alphabet=alphabet, show_progress=False)
            tokenizer.train_from_iterator([*CORPUS, *[_MARKUP] * 8], trainer)
            tokenizer.add_special_tokens(self.special.split())
            tokenizer.add_tokens([AddedToken(token, normalized=False) for token in self.unflagged.split()])
            tokenizer.save(str(folder / "tokenizer.json"))

        return data.cached_folder(f"family-small-{self.name}", partial(self._build, write))

    def real_folder(self):
        return data.cached_folder(f"family-real-{self.name}", partial(self._build, self.write_real))

    def _build(self, write, folder):
        write(folder)
        file = folder / "tokenizer_config.json"
        config = json.loads(file.read_text()) if file.exists() else {}
        file.write_text(json.dumps(config | {"eos_token": self.eos, "bos_token": self.bos}))


_THINK = "<think> </think>"
_TAGS = f"{_THINK} <tool_call> </tool_call> <tool_response> </tool_response>"
_CHATML = "<|endoftext|> <|im_start|> <|im_end|>"
QWEN3 = Tokens("qwen3", _CHATML, _TAGS, "<|im_end|>", None, partial(real.from_tml, "Qwen3"))
QWEN35 = dataclasses.replace(QWEN3, name="qwen3.5", write_real=partial(real.from_tml, "Qwen35"))
NEMOTRON = Tokens("nemotron", f"{_CHATML} [INST] [TOOL_CALLS]", _TAGS, "<|im_end|>")
TEXT_TAGS = Tokens("chatml", _CHATML, "", "<|im_end|>")
GLM = Tokens(
    "glm",
    "<|endoftext|> [gMASK] <sop> <|system|> <|user|> <|assistant|> <|observation|>",
    f"{_TAGS} <arg_key> </arg_key> <arg_value> </arg_value> /nothink",
    "<|endoftext|>",
    write_real=partial(real.from_tml, "Glm"),
)
DEEPSEEK = Tokens(
    "deepseek",
    "<｜begin▁of▁sentence｜> <｜end▁of▁sentence｜>",
    f"{_THINK} <｜System｜> <｜User｜> <｜Assistant｜> ｜DSML｜ <dsml: <｜tool▁sep｜> "
    + " ".join(f"<｜tool▁{a}▁{b}｜>" for a in ("calls", "call", "outputs", "output") for b in ("begin", "end")),
    "<｜end▁of▁sentence｜>",
    "<｜begin▁of▁sentence｜>",
    real.deepseek,
)
KIMI_K2 = Tokens(
    "kimi-k2",
    "[EOS] <|im_system|> <|im_user|> <|im_assistant|> <|im_middle|> <|im_end|>",
    f"{_THINK} <|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|> <|tool_call_end|> "
    "<|tool_call_argument_begin|>",
    "[EOS]",
    write_real=partial(real.kimi, "KimiK25"),
)
KIMI_K3 = Tokens(
    "kimi-k3", "[EOS] <|end_of_msg|>", "<|open|> <|close|> <|sep|>", "[EOS]", None, partial(real.kimi, "KimiK3")
)
MINIMAX = Tokens(
    "minimax",
    "]~!b[ ]~b] [e~[",
    f"{_THINK} <minimax:tool_call> </minimax:tool_call> <mm:think> </mm:think> ]<]minimax[>[",
    "[e~[",
)
_PAIRS = ("INST", "SYSTEM_PROMPT", "AVAILABLE_TOOLS", "MODEL_SETTINGS", "TOOL_RESULTS", "THINK")
MISTRAL = Tokens(
    "mistral",
    "<s> </s> [TOOL_CALLS] [ARGS] [CALL_ID] [TOOL_CONTENT] " + " ".join(f"[{tag}] [/{tag}]" for tag in _PAIRS),
    "",
    "</s>",
    "<s>",
)
NEMO = Tokens(
    "mistral-nemo",
    "<s> </s> [TOOL_CALLS] [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS]",
    "",
    "</s>",
    "<s>",
    real.mistral_nemo,
)
GEMMA4 = Tokens(
    "gemma4",
    "<bos> <eos> <|turn> <turn|> <|think|> <|tool> <tool|>",
    '<|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> <tool_response|> <|"|>',
    "<eos>",
    "<bos>",
    real.gemma4,
)
LLAMA4 = Tokens(
    "llama4",
    "<|begin_of_text|> <|header_start|> <|header_end|> <|eom|> <|eot|> <|python_start|> <|python_end|>",
    "",
    "<|eot|>",
    "<|begin_of_text|>",
    real.llama4,
)
LFM = Tokens("lfm", f"<|startoftext|> {_CHATML}", f"{_THINK} <|tool_call_start|> <|tool_call_end|>", "<|im_end|>")
MUSE = Tokens("muse", "<|begin_of_text|> <|start|> <|message|> <|eom|> <|eot|>", "", "<|eot|>", "<|begin_of_text|>")
_INKLING = "message_user message_model message_system message_tool content_text content_thinking content_xml"
INKLING = Tokens(
    "inkling",
    " ".join(f"<|{name}|>" for name in _INKLING.split()) + " <|content_invoke_tool_json|> <|end_message|>",
    "<|content_model_end_sampling|>",
    "<|content_model_end_sampling|>",
    write_real=partial(real.from_tml, "O200kBaseChat"),
)


def trl(name):
    return partial(data.chat_template, name)


def xinference(name):
    return partial(data.xinference_template, name)


def llama_cpp(name):
    return lambda: data.llama_cpp_file(f"{name}.jinja").read_text()


def axolotl(name):
    return lambda: (
        data.wheel_files("axolotl==0.19.0") / f"axolotl/utils/chat_templates/templates/{name}.jinja"
    ).read_text()


@dataclass(frozen=True, eq=False)
class Case:
    label: str
    family: str
    tokens: Tokens
    template: Callable
    reasons: bool = True
    """Whether it reasons before calls, under `options`."""
    options: dict = field(default_factory=dict)
    arguments_as_text: bool = False

    def __str__(self):
        return self.label

    def with_template(self, files):
        return dataclasses.replace(files, chat_template=self.template())

    def files(self):
        return self.with_template(model_files(self.tokens.small_folder()))

    @functools.cached_property
    def model(self):
        return load_format(self.files(), SETTINGS)

    def reply(self, model, calls=(), reasoning="", text="", tools=None):
        """What the template writes for a first reply, from the end of the prompt to the stop token."""
        render = partial(_chat_template(self, model).render, tools=tools, variables=self.options)
        question = {"role": "user", "content": "Hi"}
        reply = {"role": "assistant", "content": text}
        if reasoning:
            reply["reasoning_content"] = reasoning
        following = [] if calls else [question]
        for count, (name, arguments) in enumerate(calls):
            call_id = f"functions.{name}:{count}" if self.family == "kimi-k2" else f"abcdEFG0{count}"
            arguments = shield(arguments, model.vocabulary)
            arguments = json.dumps(arguments, ensure_ascii=False) if self.arguments_as_text else arguments
            reply.setdefault("tool_calls", []).append(
                {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            )
            following.append({"role": "tool", "tool_call_id": call_id, "name": name, "content": "Done"})
        prompt, history = (
            render(messages).partition("Hi")[2] for messages in ([question], [question, reply, *following])
        )
        segments = model.vocabulary.control_pattern.split
        shared = len(os.path.commonprefix([prompt, history]))  # noqa: RUF071
        if shared < len(prompt):  # A past reply opens otherwise than a new one.
            shared = len("".join(os.path.commonprefix([segments(prompt), segments(history)])))  # noqa: RUF071
        rest = segments(history[shared:])
        end = next(n for n, each in enumerate(rest) if model.vocabulary.controls.get(each) in model.stop_tokens)
        return "".join(rest[: end + 1]).replace(_INKLINGS_EMPTY_TEXT, "")


@functools.lru_cache(maxsize=4)
def _chat_template(case, model):
    return ChatTemplate(case.with_template(model.files), SETTINGS.today)


_THINKING = {"thinking": True}
CASES = [
    Case("qwen3", "hermes", QWEN3, trl("qwen3")),
    Case("qwen3-coder", "qwen-xml", QWEN3, trl("qwen3_coder"), reasons=False),
    Case("qwen3-coder-text-tags", "qwen-xml", TEXT_TAGS, trl("qwen3_coder"), reasons=False),
    Case("qwen3.5", "qwen-xml", QWEN35, trl("qwen3_5_think")),
    Case("qwen3.8", "qwen-xml", QWEN35, trl("qwen3_8")),
    Case("nemotron3", "qwen-xml", NEMOTRON, trl("nemotron_3_super")),
    Case("glm4.5", "glm4.5", GLM, trl("glm4moe")),
    Case("glm4.7", "glm4.7", GLM, trl("glm4_7")),
    Case("glm5.3", "glm4.7", GLM, trl("glm5_3")),
    Case("deepseek-v3", "deepseek-v3", DEEPSEEK, trl("deepseekv3_v4"), reasons=False, arguments_as_text=True),
    Case("deepseek-v3.1", "deepseek-v3.1", DEEPSEEK, trl("deepseekv3_v5"), reasons=False, arguments_as_text=True),
    Case("deepseek-v3.2", "deepseek-v3.2", DEEPSEEK, llama_cpp("deepseek-ai-DeepSeek-V3.2"), options=_THINKING),
    Case("deepseek-v4", "deepseek-v4", DEEPSEEK, llama_cpp("deepseek-ai-DeepSeek-V4-Flash-0731"), options=_THINKING),
    Case("deepseek-v4.1", "deepseek-v4.1", DEEPSEEK, trl("deepseekv4_1_flash_1017")),
    Case("kimi-k2.5", "kimi-k2", KIMI_K2, xinference("Kimi-K2.5")),
    Case("kimi-k3", "kimi-k3", KIMI_K3, llama_cpp("Kimi-K3")),
    Case("minimax-m2", "minimax-m2", MINIMAX, xinference("MiniMax-M2.7")),
    Case("minimax-m3", "minimax-m3", MINIMAX, xinference("MiniMax-M3")),
    Case("mistral-medium", "mistral", MISTRAL, trl("mistral_medium_3_5_v2"), options={"reasoning_effort": "high"}),
    Case("mistral-small", "mistral-v11", MISTRAL, llama_cpp("Mistral-Small-3.2-24B-Instruct-2506"), reasons=False),
    Case("mistral-nemo", "mistral-v3", NEMO, llama_cpp("mistralai-Mistral-Nemo-Instruct-2407"), reasons=False),
    Case("gemma4", "gemma4", GEMMA4, trl("gemma4_v10"), options={"enable_thinking": True}),
    Case("llama4", "llama4", LLAMA4, axolotl("llama4"), reasons=False),
    Case("lfm2.5", "lfm2", LFM, trl("lfm2_2_5_v4")),
    Case("muse-glimmer", "muse", MUSE, trl("muse_glimmer_v2")),
    Case("muse-spark", "muse", MUSE, trl("muse_spark_v3")),
    Case("inkling", "inkling", INKLING, trl("inkling")),
    Case("inkling2", "inkling", INKLING, llama_cpp("thinkingmachines-Inkling-2-Small")),
]
CASE = {case.label: case for case in CASES}
# Cases whose grammars differ: the last of each family, and one in whose vocabulary every tag is text.
DISTINCT = [*{case.family: case for case in CASES}.values(), CASE["qwen3-coder-text-tags"]]
_FAST = ("qwen3.8", "deepseek-v4.1", "gemma4", "muse-glimmer")


def with_speed_marks(cases):
    """As parameters, of which `make test-fast` runs a few."""
    return [pytest.param(case, id=case.label, marks=() if case.label in _FAST else pytest.mark.slow) for case in cases]
