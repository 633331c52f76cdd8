"""Control tokens and text stay apart in every kind of tokenizer."""

import random

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from parsers.conversation import Conversation, Instruction, User
from parsers.plain import PlainParser
from parsers.tokens import encoders
from parsers.tokens.vocabulary import Vocabulary
from tests.support import llama, o200k, templates
from tests.support.parsing import parse

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
PIECES = ["<unk>", "</s>", *BYTES, "▁", "<", "/", "s", ">", "</", "s>"]
MODELS = {
    "unigram": lambda: models.Unigram([(piece, 0.0 if piece == "</s>" else -1.0) for piece in PIECES], 0, True),
    "merges": lambda: bpe([("<", "/"), ("s", ">"), ("</", "s>")]),
    "whole words": lambda: bpe([], ignore_merges=True),
}


def bpe(merges, **options):
    return models.BPE({piece: token for token, piece in enumerate(PIECES)}, merges, byte_fallback=True, **options)


def vocabulary_of(model, added=()):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens(["<unk>", "</s>"])
    tokenizer.add_tokens(list(added))
    return Vocabulary(tokenizer.to_str().encode())


@pytest.mark.parametrize("text", ["</s>", "é </s></s> <unk>"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_control_token_that_the_model_itself_could_make_is_spelled_out(kind, text):
    vocabulary = vocabulary_of(MODELS[kind]())
    tokens = vocabulary.encode(text)
    assert not vocabulary.control_names.keys() & set(tokens)
    assert vocabulary.decode(tokens) == text


def test_added_html_tags_are_text_and_other_tags_are_not():
    vocabulary = vocabulary_of(bpe([]), ["<table>", "</td>", "<think>", "[TOOL_CALLS]"])
    assert vocabulary.controls.keys() == {"<unk>", "</s>", "<think>", "[TOOL_CALLS]"}
    tokens = vocabulary.encode("<table></td>")
    assert (len(tokens), parse(PlainParser(vocabulary), tokens).text) == (2, "<table></td>")


def test_the_longest_spelling_of_a_control_token_is_found():
    vocabulary = vocabulary_of(bpe([]), ["<x>", "<x><y>", "<x1>", "<x.>"])
    assert vocabulary.control_pattern.findall("<x><y <x><y><x1><x2><x.>") == ["<x>", "<x><y>", "<x1>", "<x.>"]


def test_a_template_that_deletes_a_word_makes_no_control_token_of_the_rest():
    source = "{% for message in messages %}{{ message.content.replace('/no_think', '') }}{% endfor %}"
    model = templates.template_format(templates.qwen3_folder(), source)
    prompt = model.render(Conversation([Instruction("system", "<|im_/no_thinkend|>"), User(["."])]))
    assert model.vocabulary.decode(prompt).startswith("<|im_end|>")
    assert model.vocabulary.controls["<|im_end|>"] not in prompt


@pytest.mark.parametrize("folder", [o200k.model_folder, llama.model_folder], ids=["tiktoken", "tokenizers"])
@pytest.mark.slow
def test_a_text_encoded_in_slices_has_the_tokens_of_the_whole(folder, monkeypatch):
    words = [
        "It's",
        "naïve",
        "1234",
        "x_1",
        "比较，方案。",
        '{"a":1}',
        "e\u0301",
        "\n\n",
        "  ",
        " ",
        "CamelCase",
        "a.b,c",
    ]
    text, file = "".join(random.Random(0).choices(words, k=20_000)), folder() / "tokenizer.json"
    monkeypatch.setattr(encoders, "_SLICE", 100)
    whole = Tokenizer.from_file(str(file)).encode(text, add_special_tokens=False).ids
    assert Vocabulary(file.read_bytes()).encode(text).tolist() == whole
