"""Tiny checkpoints with random weights and real vocabularies, which real SGLang runs on a CPU."""

import json
import shutil

from tests.support import data, llama, o200k

DRAFTED = list(range(1000, 1008))
"""The tokens that `eagle3_head` knows."""


def harmony():
    """gpt-oss's own architecture: sinks, a sliding window of 128 tokens on every other layer, and experts.

    The weights are large enough that greedy output depends on the whole prompt and on every attention head. They are
    float32, so that several ranks agree with one.
    """

    def build(folder):
        import torch
        from transformers import GptOssConfig, GptOssForCausalLM

        torch.manual_seed(0)
        shape = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 32}
        shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "num_local_experts": 4, "num_experts_per_tok": 2}
        config = GptOssConfig(
            vocab_size=201088,
            max_position_embeddings=o200k.CONTEXT,
            sliding_window=128,
            swiglu_limit=7.0,
            initializer_range=0.2,
            bos_token_id=o200k.CONTROLS["<|startoftext|>"],
            eos_token_id=o200k.EOS[0],
            **shape,
        )
        model = GptOssForCausalLM(config)
        for name, weight in model.named_parameters():
            if name.endswith("sinks"):  # Large enough to take a real share of the attention.
                torch.nn.init.uniform_(weight, 2, 8)
            elif name.endswith("bias"):  # They start at zero, which would hide a bias that is left out.
                torch.nn.init.normal_(weight, std=0.2)
        model.bfloat16().float().save_pretrained(folder)  # SGLang keeps the sinks in bfloat16 in any case.
        _copy_tokenizer(o200k.model_folder(), folder)
        (folder / "chat_template.jinja").write_text(data.chat_template("gptoss"))  # For stock SGLang's Chat route.

    return data.cached_folder("tiny-gpt-oss", build)


def harmony_as_published():
    """In bfloat16 and, like some published copies of gpt-oss, with no `<|call|>` among its stop tokens."""

    def build(folder):
        from transformers import GptOssForCausalLM

        GptOssForCausalLM.from_pretrained(harmony()).bfloat16().save_pretrained(folder)
        _copy_tokenizer(harmony(), folder, ["tokenizer.json", "tokenizer_config.json"])
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": o200k.EOS[:2]}))

    return data.cached_folder("tiny-gpt-oss-as-published", build)


def eagle3_head():
    """For `harmony()`. It drafts from eight tokens, so its drafts are often right when `logit_bias` favours those."""

    def build(folder):
        import torch
        from safetensors.torch import save_file

        torch.manual_seed(0)
        shapes = {"fc": (64, 128), "lm_head": (len(DRAFTED), 64), "midlayer.self_attn.o_proj": (64, 64)}
        shapes |= {f"midlayer.self_attn.{part}_proj": (64, 128) for part in "qkv"}
        shapes |= {f"midlayer.mlp.{part}_proj": (64, 64) for part in ("gate", "up", "down")}
        weights = {f"{name}.weight": torch.randn(shape) * 0.2 for name, shape in shapes.items()}
        weights["d2t"] = torch.tensor(DRAFTED) - torch.arange(len(DRAFTED))
        save_file(weights, folder / "model.safetensors")
        config = {"architectures": ["LlamaForCausalLMEagle3"], "model_type": "llama", "tie_word_embeddings": False}
        config |= {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
        config |= {"vocab_size": 201088, "draft_vocab_size": len(DRAFTED), "max_position_embeddings": o200k.CONTEXT}
        config["eagle_config"] = {"eagle_aux_hidden_state_layer_ids": [0, 1]}
        (folder / "config.json").write_text(json.dumps(config))

    return data.cached_folder("tiny-eagle3-head", build)


def quick_harmony_tokenizer():
    """The same tokenizer under a specific class. Stock SGLang loads a generic one, as gpt-oss's is, three times."""

    def build(folder):
        _copy_tokenizer(harmony(), folder, ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"])
        _amend(folder / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")

    return data.cached_folder("quick-harmony-tokenizer", build)


def llama_vision():
    """Llama 3.2 Vision's architecture."""

    def build(folder):
        import torch
        import transformers

        torch.manual_seed(0)
        vision = {"hidden_size": 32, "intermediate_size": 64, "attention_heads": 2, "image_size": 56, "patch_size": 14}
        vision |= {"num_hidden_layers": 2, "num_global_layers": 1, "intermediate_layers_indices": [0]}
        text = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2}
        text |= {"num_hidden_layers": 2, "cross_attention_layers": [1], "initializer_range": 0.2}
        _copy_tokenizer(llama.model_folder(), folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, pad_token="<|finetune_right_pad_id|>")
        config = transformers.MllamaConfig(
            vision_config=vision | {"vision_output_dim": 64, "initializer_range": 0.2},
            text_config=text,
            image_token_index=tokenizer.convert_tokens_to_ids("<|image|>"),
        )
        model = transformers.MllamaForConditionalGeneration(config)
        for name, weight in model.named_parameters():
            if "cross_attn" in name and name.endswith("_gate"):  # They start at zero, which would hide the image.
                torch.nn.init.ones_(weight)
        model.save_pretrained(folder)
        images = transformers.MllamaImageProcessor(size={"height": 56, "width": 56})
        transformers.MllamaProcessor(images, tokenizer, chat_template="").save_pretrained(folder)
        _copy_tokenizer(llama.model_folder(), folder, ["generation_config.json"])

    return data.cached_folder("tiny-llama-vision", build)


def _copy_tokenizer(source, folder, names=("tokenizer.json", "tokenizer_config.json", "generation_config.json")):
    for name in names:
        shutil.copy(source / name, folder)


def _amend(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
