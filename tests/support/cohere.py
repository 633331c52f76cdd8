"""Model folders for Cohere's formats: a small byte-level tokenizer under the real control tokens' names."""

import json

from tests.support import data

SPECIAL = ["<PAD>", "<BOS_TOKEN>", "<EOS_TOKEN>", "<|END_OF_TURN_TOKEN|>"]
# Added tokens that are not flagged as special are control tokens all the same.
MARKUP = [f"<|{name}_TOKEN|>" for name in ("START_OF_TURN", "USER", "CHATBOT", "SYSTEM")]
MARKUP += [f"<|{edge}_{name}|>" for name in ("THINKING", "ACTION", "TOOL_RESULT") for edge in ("START", "END")]
ANSWER = {"command3": ["<|START_RESPONSE|>", "<|END_RESPONSE|>"], "command4": ["<|START_TEXT|>", "<|END_TEXT|>"]}
MODEL_TYPE = {"command3": "cohere2", "command4": "cohere2_moe"}
# Merges are learnt from this, so that tokens straddle JSON's and citations' boundaries as real ones do.
CORPUS = """[
    {"tool_call_id": "0", "tool_name": "get_weather", "parameters": {"city": "Münster", "days": [1, 2]}},
    {"tool_call_id": "1", "tool_name": "search", "parameters": {"input": "say \\"hello\\"\\n"}}
]
I will look up the weather for the user, and then answer the question. It is <co>sunny</co: 0:[0,1],1:[0]>.
"""


def model_folder(name):
    """The files of a `command3` or `command4` checkpoint, less its weights and chat template."""

    def build(folder):
        from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        tokenizer.train_from_iterator([CORPUS], trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
        tokenizer.add_special_tokens(SPECIAL)
        tokenizer.add_tokens(MARKUP + ANSWER[name])
        tokenizer.save(str(folder / "tokenizer.json"))
        special = {"bos_token": "<BOS_TOKEN>", "eos_token": "<|END_OF_TURN_TOKEN|>", "pad_token": "<PAD>"}
        sizes = {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 131072}
        files = {
            "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", **special},
            "generation_config.json": {"eos_token_id": [tokenizer.token_to_id(token) for token in SPECIAL[2:]]},
            "config.json": {"model_type": MODEL_TYPE[name], **sizes},
        }
        for file, content in files.items():
            (folder / file).write_text(json.dumps(content))

    return data.cached_folder(f"{name}-files", build)
