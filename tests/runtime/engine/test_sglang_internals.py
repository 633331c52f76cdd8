"""Names each part of SGLang that runtime/engine/internals and cpu rely on, so that an upgrade says what moved."""

import argparse
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from runtime.engine.internals.hooks import wrap
from runtime.engine.sglang_flags import IGNORED, LIMITED, REFUSED, sort_flags
from runtime.process.flags import build_parser
from tests.support.every_format import SETUPS

pytestmark = pytest.mark.slow
_ENGINE, _MANAGER = "entrypoints.engine:Engine", "managers.tokenizer_manager:TokenizerManager"
_STRUCTS, _CHANNELS = "managers.io_struct", "managers.scheduler_components.ipc_channels:SchedulerIpcChannels"
# Each place, and what its source has to mention.
RELIED_ON = {
    "plugins:load_plugins": [],
    "server_args:prepare_server_args": ["ServerArgs.add_cli_args(parser)"],
    "server_args:PortArgs": ['detokenizer_ipc_name=f"ipc://', "detokenizer_ipc_name=NetworkAddress("],
    "configs.model_config": ["file_exists = retry("],
    _ENGINE: ["run_scheduler_process_func", "init_tokenizer_manager_func", "self.port_args", "_subprocess_watchdog"],
    f"{_ENGINE}.get_server_info": ["resolved_dict()", "self._scheduler_init_result.scheduler_infos[0]"],
    f"{_ENGINE}._launch_detokenizer_subprocesses": [],
    f"{_ENGINE}._launch_subprocesses": ["cls._launch_detokenizer_subprocesses(", "SGLANG_BLOCK_NONZERO_RANK_CHILDREN"],
    f"{_ENGINE}.get_all_child_pids": [],
    _MANAGER: ["self.max_req_input_len", "self.num_reserved_tokens", "BatchTokenIDOutput"],
    f"{_MANAGER}.auto_create_handle_loop": ["if self.event_loop is not None:"],
    f"{_MANAGER}.flush_cache": ["flush_cache_communicator(FlushCacheReqInput(timeout_s=", "clear_preprocess_cache()"],
    f"{_MANAGER}.init_lora": ["self.lora_ref_cache[lora_ref.lora_name] = lora_ref"],
    f"{_MANAGER}._validate_and_resolve_lora": ["LoRA is not enabled"],
    f"{_MANAGER}._resolve_lora_path": ["LoRA adapter that has never been loaded"],
    "lora.lora_registry:LoRARegistry": ["LoRA adapters are not loaded"],
    f"{_MANAGER}.handle_loop": [],
    f"{_MANAGER}._handle_batch_output": ["self.rid_to_state.get(rid", "if state.time_stats.first_token_time == 0.0:"],
    f"{_MANAGER}.collect_metrics": ["recv_obj.completion_tokens[i]", "recv_obj.finished_reasons[i]", "state.finished"],
    f"{_MANAGER}.generate_request": [],
    f"{_MANAGER}.get_internal_state": [],
    "managers.scheduler:run_scheduler_process": ["SIGQUIT"],
    _CHANNELS: ["@dataclass", "send_to_detokenizer", "send_to_tokenizer", "port_args.detokenizer_ipc_name"],
    f"{_CHANNELS}.create": ["port_args: PortArgs", "SenderWrapper(None)"],
    f"{_STRUCTS}:GenerateReqInput": [
        *("cache_salt:", "routed_dp_rank:", "external_trace_header:", "image_data:"),
        *("lora_path:", "priority:", "logprob_start_len:"),
    ],
    f"{_STRUCTS}:BatchTokenIDOutput": [
        *("output_ids:", "finished_reasons:", "prompt_tokens:", "completion_tokens:", "cached_tokens:", "dp_ranks:"),
        *("output_token_logprobs_val:", "output_token_logprobs_idx:", "output_top_logprobs_val:"),
        *("output_top_logprobs_idx:", "time_stats:", "customized_info:"),
        *(
            "input_token_logprobs_val:",
            "input_token_logprobs_idx:",
            "input_top_logprobs_val:",
            "input_top_logprobs_idx:",
        ),
    ],
    f"{_STRUCTS}:wrap_as_pickle": [],
    f"{_STRUCTS}:unwrap_from_pickle": [],
    f"{_MANAGER}.freeze_gc": ["FreezeGCReq"],
    "plugins.hook_registry:HookRegistry": ["_patched", "_hooks", "def _apply_target(cls, target: str, hooks: list)"],
    "constrained.llguidance_backend:GuidanceGrammar": ["ll_matcher: Optional[LLMatcher]", "def _check_err("],
    "constrained.base_grammar_backend": ["register_grammar_backend", "def set_cache(", "self.cache.get(key)"],
    "managers.scheduler_components.output_streamer:SchedulerOutputStreamer.stream_output": ["reqs: List[Req]"],
    "managers.scheduler_components.output_streamer": [
        *("def _stream_output_generation(", "req.send_token_offset = len(output_ids_)", "req.finished_output = True"),
    ],
    "managers.scheduler:Scheduler.init_tokenizer": ["self.tokenizer ="],
    "observability.req_time_stats:SchedulerReqTimeStats.set_last_decode_finish_time": ["RequestStage.DECODE_LOOP"],
    "mem_cache.unified_radix_cache:UnifiedRadixCache.checkpoint_into_tree": ["up_to: int", "cache_protected_len"],
    "mem_cache.unified_cache.components.swa": ["req.swa_branching_seqlen", "int(self.tree_core.is_eagle)"],
    "utils.hf_transformers.tokenizer:get_tokenizer": ["tokenizer_revision:", "attach_additional_stop_token_ids("],
    "utils.hf_transformers.tokenizer": [
        *("def _auto_tokenizer_from_pretrained(", "def _resolve_tokenizers_backend("),
        "_fix_v5_tokenizer_components(tokenizer, tokenizer_name, revision)",
    ],
    "utils.hf_transformers.processor:get_processor": ["image_processor_backend: Optional[str] = None"],
    "model_executor.pool_configurator:HybridSWAPoolConfigurator": [
        *("def _recompute_cell_size(", "def _full_cell_bytes(", "int(full_tokens * self._swa_full_tokens_ratio)"),
    ],
    "mem_cache.hicache_auto_size": ["def auto_size_hicache(", "host_capacity_bytes"],
    "mem_cache.hybrid_cache.hybrid_pool_assembler:_mha_host_inputs": ["pool.host_capacity_tokens"],
    "managers.scheduler:Scheduler.handle_shutdown": ["self.gracefully_exit = True"],
    "observability.metrics_collector:SchedulerMetricsCollector._log_gauge_queue_count": ["data.by_priority"],
    "environ:Envs": ["SGLANG_ZMQ_ALLOWED_PEERS", "SGLANG_ZMQ_SOURCE_IP"],
    "layers.sampler": ["multinomial_with_seed("],
    "layers.sampler:top_k_top_p_min_p_sampling_from_probs_torch": ["assert sampling_seed is None"],
    "layers.attention.torch_native_backend:TorchNativeAttnBackend": ["swa_out_cache_loc", "use_sliding_window_kv_pool"],
    "arg_groups.overrides:_attention_backend_platform_fallbacks": ['"intel_amx"', '"torch_native"'],
    "sampling.sampling_batch_info:SamplingBatchInfo.from_schedule_batch": ["sampling_seed"],
    "runtime_context:num_dp_ranks_of": ["cfg.dp_size * cfg.attn_dp_size"],
    "managers.schedule_policy:PrefillAdder.add_one_req": ["has_chunked_req: bool, truncation_align_size:"],
    "managers.schedule_policy:PrefillAdder.add_chunked_req": ["self.rem_chunk_tokens"],
    "managers.schedule_batch:ScheduleBatch._mamba_radix_cache_v2_req_prepare_for_extend": ["mamba_branching_seqlen"],
    "managers.schedule_batch:Req": ["self.cache_salt =", "self.retraction_count += 1"],
    "managers.schedule_batch:ScheduleBatch.prepare_for_extend": ["SamplingBatchInfo.from_schedule_batch("],
    "managers.scheduler:Scheduler.maybe_init_draft_worker": [],
    "speculative.eagle_utils:eagle_sample": ["acc_additive_penalties", "acc_scaling_penalties", "top_p_renorm_prob("],
    "speculative.uno_validation": ["does not support grammar decoding", "does not support sampling penalties"],
    "multimodal.processors.base_processor:BaseMultimodalProcessor.process_and_combine_mm_data": [
        *("self._process_and_collect_mm_items(", "base_output.input_ids is not None", "preserve_processor_input_ids"),
    ],
    f"{_MANAGER}._tokenize_one_request": ["prefer_tokenized_input", "(input_text or input_ids)"],
    "models.gemma4_vision:Gemma4VisionPooler.forward": ["if self.mask_pad_before_pool:"],
}


@pytest.mark.parametrize("place", RELIED_ON)
def test_sglang_still_has(place):
    source = inspect.getsource(pkgutil.resolve_name(f"sglang.srt.{place}"))
    assert [missing for missing in RELIED_ON[place] if missing not in source] == []


def test_a_kernel_that_is_missing_is_not_wrapped(monkeypatch):
    """SGLang's registry would put the wrapper in the place of every global that is None."""
    module = pkgutil.resolve_name("sglang.srt.speculative.eagle_utils")
    monkeypatch.setattr(module, "top_k_renorm_prob", None)
    with pytest.raises(TypeError, match="top_k_renorm_prob is not a function"):
        wrap("speculative.eagle_utils.top_k_renorm_prob", print)
    assert module.top_k_renorm_prob is None


@pytest.mark.parametrize("min_tokens", [4, 5])
def test_output_from_before_a_retraction_is_penalised_as_if_it_had_been_fed(min_tokens):
    import torch
    from sglang.srt.sampling import penaltylib
    from sglang.srt.sampling.sampling_params import SamplingParams

    from runtime.engine.internals.penalties import count_output

    parameters = SamplingParams(
        frequency_penalty=0.25, presence_penalty=0.5, repetition_penalty=2, min_new_tokens=min_tokens
    )
    tokenizer = SimpleNamespace(additional_stop_token_ids=None, eos_token_id=7)
    request = SimpleNamespace(sampling_params=parameters, eos_token_ids=None, tokenizer=tokenizer)
    batch, output = Mock(reqs=[request, request], device="cpu"), [1, 3, 1, 1]
    kinds = {getattr(penaltylib, name) for name in penaltylib.__all__ if name.endswith("Penalizer")}

    def logits(orchestrator):
        rows = torch.full((2, 8), 4.0)
        with torch.compiler.set_stance("force_eager"):
            orchestrator.apply(rows)
        return rows.tolist()

    new, fed, resumed = (penaltylib.BatchedPenalizerOrchestrator(8, batch, kinds) for _ in range(3))
    for token in output:
        fed.cumulate_output_tokens(torch.tensor([token, token]))
    count_output(resumed.penalizers, 1, torch.tensor(output))
    assert logits(resumed) == [logits(new)[0], logits(fed)[1]] != logits(new)


READS_OF_THE_TOKENIZER = """
import sys, transformers
from sglang.srt.utils import hf_transformers_utils as sglang
from runtime.engine.internals.one_tokenizer import load_the_tokenizer_once

stock = sglang.get_tokenizer(sys.argv[1])
load_the_tokenizer_once()
loads, load = [], transformers.PreTrainedTokenizerBase._from_pretrained.__func__
counting = lambda *arguments, **options: loads.append(1) or load(*arguments, **options)
transformers.PreTrainedTokenizerBase._from_pretrained = classmethod(counting)
first, second = sglang.get_tokenizer(sys.argv[1], tokenizer_mode="auto"), sglang.get_tokenizer(sys.argv[1])
print(len(loads), first is second, (type(first), first._tokenizer.to_str()) == (type(stock), stock._tokenizer.to_str()))
"""


def test_the_tokenizer_is_loaded_once_and_is_the_one_that_stock_loads():
    """In a process of its own, since a hook can't be taken back."""
    folder = next(setup for setup in SETUPS if setup.label == "qwen3").folder()
    command = sys.executable, "-c", READS_OF_THE_TOKENIZER, folder
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "1 True True"


def test_each_of_sglangs_flags_is_sorted_once():
    """A new flag goes in working_flags.txt if the schedulers or the tokenizer manager's admission read it.

    If only SGLang's HTTP server, tokenizer or detokenizer does, it goes in runtime/engine/sglang_flags.py.
    """
    parser = argparse.ArgumentParser()
    pkgutil.resolve_name("sglang.srt.server_args:ServerArgs").add_cli_args(parser)
    of_sglang = {flag for action in parser._actions for flag in action.option_strings}
    shared = {flag for action in build_parser()._actions for flag in action.option_strings} & of_sglang
    working = Path(__file__).with_name("working_flags.txt").read_text().split()
    retired = {"--stream-output"}  # Older command lines have it.
    assert sorted([*shared, *working, *IGNORED, *LIMITED, *REFUSED]) == sorted(of_sglang | retired)
    assert sort_flags(working) == (working, [])  # None is taken for the abbreviation of another.
