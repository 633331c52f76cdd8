"""A model folder made from the real Llama 3 tokenizer, which the llama-models package ships."""

import json
from pathlib import Path

from tests.support import data


def model_folder():
    """The files of a Llama 3.1 instruct checkpoint, less its weights and chat template."""

    def build(folder):
        from llama_models.llama3 import tokenizer as reference
        from transformers.convert_slow_tokenizer import TikTokenConverter

        ranks = Path(reference.__file__).with_name("tokenizer.model")
        original = reference.Tokenizer(ranks)
        tokenizer = TikTokenConverter(vocab_file=str(ranks), pattern=original.pat_str).converted()
        tokenizer.add_special_tokens(list(original.special_tokens))
        tokenizer.save(str(folder / "tokenizer.json"))
        special = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}
        shape = {"vocab_size": 128256, "hidden_size": 4096, "max_position_embeddings": 131072}
        files = {
            "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", **special},
            "generation_config.json": {"eos_token_id": original.stop_tokens},
            "config.json": {"model_type": "llama", **shape},
        }
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))

    return data.cached_folder("llama3-files", build)
