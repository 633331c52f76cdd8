"""Tiny random checkpoints of the architectures that people serve, each with the files that its maker ships.

Vocabularies and chat templates are the published ones. Weights are float32, and large enough that every part of the
model shows in its logprobs.
"""

import importlib.util
import json
import shutil
from pathlib import Path

from tests.support import data, real_vocabularies
from tests.support.families import CASE

CONTEXT = 32768
ADAPTERS = "first", "second"
_TEXT = {"hidden_size": 64, "intermediate_size": 64, "max_position_embeddings": CONTEXT, "initializer_range": 0.2}
_VISION = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.2}


def qwen35():
    """A layer with recurrent state, a layer of attention, and a vision tower."""

    def build(folder):
        import transformers

        text = {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
        text |= {"full_attention_interval": 2, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32}
        text |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "eos_token_id": 248044}
        text |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
        rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
        text["rope_parameters"] = rope | {"mrope_section": [2, 1, 1], "mrope_interleaved": True}
        vision = {"depth": 1, "num_heads": 2, "out_hidden_size": 64, "deepstack_visual_indexes": []}
        config = transformers.Qwen3_5Config(text_config=_TEXT | text, vision_config=_VISION | vision)
        model = _random(transformers.Qwen3_5ForConditionalGeneration, config)
        model.model.language_model.layers[0].linear_attn.A_log.data.fill_(-6)  # The state then remembers far back.
        model.save_pretrained(folder)
        _add_tokenizer(folder, "qwen3.5", tokenizer_class="Qwen2Tokenizer", pad_token="<|endoftext|>")
        images = {"patch_size": 16, "merge_size": 2, "temporal_patch_size": 2, "processor_class": "Qwen3VLProcessor"}
        images |= {"size": {"shortest_edge": 64 * 64, "longest_edge": 128 * 128}}
        _write(folder / "preprocessor_config.json", images | {"image_processor_type": "Qwen2VLImageProcessorFast"})
        _write(folder / "video_preprocessor_config.json", images | {"video_processor_type": "Qwen3VLVideoProcessor"})
        _write(folder / "generation_config.json", {"eos_token_id": [248046, 248044], "top_k": 20, "top_p": 0.95})

    return data.cached_folder("tiny-qwen3.5", build)


def qwen35_adapter(name):
    """LoRA, as PEFT saves it. The two differ in rank and in the modules that they change."""
    rank, modules = {"first": (8, ["mlp.down_proj", "self_attn.o_proj"]), "second": (4, ["mlp.down_proj"])}[name]

    def build(folder):
        import torch
        from safetensors.torch import save_file

        torch.manual_seed(rank)
        weights = {}
        for path in ["0.mlp.down_proj", *(f"1.{module}" for module in modules)]:
            prefix = f"base_model.model.model.language_model.layers.{path}"
            weights[f"{prefix}.lora_A.weight"] = torch.randn(rank, 64) * 0.2
            weights[f"{prefix}.lora_B.weight"] = torch.randn(64, rank) * 0.2
        save_file(weights, folder / "adapter_model.safetensors")
        targets = [module.partition(".")[2] for module in modules]
        _write(
            folder / "adapter_config.json", {"peft_type": "LORA", "r": rank, "lora_alpha": 6, "target_modules": targets}
        )

    return data.cached_folder(f"tiny-qwen3.5-adapter-{name}", build)


def gemma4():
    """As E2B and E4B are: windows, inputs for each layer, layers that share others' keys, and a vision tower."""

    def build(folder):
        import transformers

        text = {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2}
        text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16, "global_head_dim": 32}
        text |= {"sliding_window": 128, "num_kv_shared_layers": 2, "hidden_size_per_layer_input": 8}
        text |= {"final_logit_softcapping": 30.0}
        vision = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
        vision |= {"position_embedding_size": 256, "default_output_length": 70}
        config = transformers.Gemma4Config(
            text_config=_TEXT | text, vision_config=_VISION | vision, eoa_token_id=258883
        )
        _random(transformers.Gemma4ForConditionalGeneration, config).save_pretrained(folder)
        roles = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
        roles |= {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"}
        _add_tokenizer(folder, "gemma4", tokenizer_class="GemmaTokenizer", pad_token="<pad>", **roles)
        processor = {
            "processor_class": "Gemma4Processor",
            "image_processor": transformers.Gemma4ImageProcessor(max_soft_tokens=70).to_dict(),
            "video_processor": transformers.Gemma4VideoProcessor().to_dict(),
            "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor"},
        }
        _write(folder / "processor_config.json", processor)
        _write(folder / "generation_config.json", {"eos_token_id": [1, 106, 50], "top_k": 64, "top_p": 0.95})

    return data.cached_folder("tiny-gemma4", build)


def kimi():
    """DeepSeek V3's architecture, which Kimi K2 has too: latent attention and experts. It has no `tokenizer.json`.

    Its `generation_config.json` has a `min_p`, which Kimi's hasn't, and which SGLang ignores under speculation.
    """

    def build(folder):
        import transformers

        shape = {"vocab_size": 163840, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
        shape |= {"q_lora_rank": 32, "kv_lora_rank": 32, "qk_nope_head_dim": 16, "qk_rope_head_dim": 16}
        shape |= {"v_head_dim": 16, "first_k_dense_replace": 1, "moe_intermediate_size": 32, "n_routed_experts": 4}
        shape |= {"num_experts_per_tok": 2, "n_group": 1, "topk_group": 1, "moe_layer_freq": 1}
        shape |= {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "bos_token_id": 163584, "eos_token_id": 163585}
        yarn = {"rope_type": "yarn", "rope_theta": 50000.0, "factor": 8.0, "original_max_position_embeddings": 4096}
        yarn |= {"mscale": 1.0, "mscale_all_dim": 1.0}
        config = transformers.DeepseekV3Config(**_TEXT, **shape, rope_parameters=yarn)
        _random(transformers.DeepseekV3ForCausalLM, config).save_pretrained(folder)
        _add_tokenizer(folder, "kimi-k2.5")
        _write(folder / "generation_config.json", {"eos_token_id": 163586, "min_p": 0.01})

    return data.cached_folder("tiny-kimi", build)


def mistral():
    """Mistral Small's and Medium's architecture, with a vision tower. `tekken.json` lies beside `tokenizer.json`."""

    def build(folder):
        import transformers

        text = {"model_type": "mistral", "vocab_size": 131072, "num_hidden_layers": 2, "sliding_window": None}
        text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32}
        vision = {"model_type": "pixtral", "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 16}
        vision |= {"image_size": 112, "patch_size": 14, "hidden_act": "silu"}
        config = transformers.Mistral3Config(
            text_config=_TEXT | text, vision_config=_VISION | vision, tie_word_embeddings=False
        )
        _random(transformers.Mistral3ForConditionalGeneration, config).save_pretrained(folder)
        _add_tekken(folder)
        (folder / "chat_template.jinja").write_text(CASE["mistral-medium"].template())
        images = transformers.PixtralImageProcessor(size={"longest_edge": 112}, patch_size=14).to_dict()
        processor = {"processor_class": "PixtralProcessor", "patch_size": 14, "spatial_merge_size": 2}
        _write(folder / "processor_config.json", processor | {"image_processor": images})
        _write(folder / "generation_config.json", {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 11})

    return data.cached_folder("tiny-mistral", build)


def _add_tekken(folder):
    """Pixtral's vocabulary, with the control tokens that later versions have added."""
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    package = Path(importlib.util.find_spec("mistral_common").origin).parent
    tekken = json.loads((package / "data" / "tekken_240911.json").read_text())
    names = [token["token_str"].value for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    names += ["[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]", "[MODEL_SETTINGS]", "[/MODEL_SETTINGS]"]
    tekken["config"]["version"] = "v13"
    tekken["special_tokens"] = [
        {"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)
    ]
    tekken["image"] = {"image_patch_size": 14, "max_image_size": 112, "spatial_merge_size": 2}
    _write(folder / "tekken.json", tekken)
    real_vocabularies.from_tekken(tekken, names, folder)
    roles = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
    _write(folder / "tokenizer_config.json", roles | {"tokenizer_class": "TokenizersBackend"})


def _random(model_class, config):
    import torch

    torch.manual_seed(0)
    return model_class(config)


def _add_tokenizer(folder, label, **config):
    case = CASE[label]
    shutil.copytree(case.tokens.real_folder(), folder, dirs_exist_ok=True)
    file = folder / "tokenizer_config.json"
    _write(file, json.loads(file.read_text()) | config)
    (folder / "chat_template.jinja").write_text(case.template())


def _write(file, content):
    file.write_text(json.dumps(content))
