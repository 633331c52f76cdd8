"""Small model folders for the `template` format: vocabularies trained on the spot, with published chat templates."""

import dataclasses
import json

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from parsers.format import FormatSettings
from parsers.template import Template
from tests.support import data
from tests.support.parsing import model_files

CORPUS = [
    "The user asks about the weather in the city, so I will call the function and then answer.\n\n",
    'system user assistant model tool\n{"name": "get_weather", "arguments": {"city": "Paris", "days": 3}}\n',
    '{"input": "a \\"quoted\\" line\\n"}, [true, false, null] <b>bold</b> <a> </a> think call response',
] * 4
CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"]
QWEN_TAGS = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"]


def qwen3_folder():
    """A byte-level vocabulary in which `<think>` and `<tool_call>` are control tokens, with Qwen3's template."""

    def build(folder):
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=500, initial_alphabet=alphabet, show_progress=False)
        tokenizer.train_from_iterator(CORPUS, trainer)
        tokenizer.add_special_tokens(CHATML)
        tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in QWEN_TAGS])
        _save(folder, tokenizer, "qwen3", {"eos_token": "<|im_end|>"}, ["<|im_end|>", "<|endoftext|>"])

    return data.cached_folder("small-qwen3", build)


def sentencepiece_folder():
    """A byte-fallback vocabulary in which every tag is ordinary text, with Gemma 3's template."""

    def build(folder):
        trained = Tokenizer(models.BPE())
        trained.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
        trained.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=200, show_progress=False))
        model = json.loads(trained.to_str())["model"]
        pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
        vocab = {piece: token for token, piece in enumerate(pieces)}
        tokenizer = Tokenizer(models.BPE(vocab, [tuple(pair) for pair in model["merges"]], byte_fallback=True))
        tokenizer.pre_tokenizer = trained.pre_tokenizer
        tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
        tokenizer.add_special_tokens(["<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>", "<start_of_image>"])
        _save(folder, tokenizer, "gemma3", {"bos_token": "<bos>", "eos_token": "<eos>"}, ["<eos>", "<end_of_turn>"])

    return data.cached_folder("small-sentencepiece", build)


def _save(folder, tokenizer, template, special_tokens, stop_tokens):
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(data.chat_template(template))
    files = {
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", **special_tokens},
        "generation_config.json": {"eos_token_id": [tokenizer.token_to_id(name) for name in stop_tokens]},
        "config.json": {"model_type": "llama", "vocab_size": tokenizer.get_vocab_size()},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def template_format(folder, source=None, settings=None, **config):
    """The format on a folder's vocabulary, perhaps with another chat template or more in its config."""
    files = model_files(folder)
    files = dataclasses.replace(files, chat_template=source or files.chat_template, config=files.config | config)
    return Template(files, settings or FormatSettings())
