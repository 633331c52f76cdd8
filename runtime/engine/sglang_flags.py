"""The flags of SGLang's that don't do here what they do in its own server, and what the operator is told of each.

All its other flags work, or are Descant's own too. tests/runtime/engine/working_flags.txt lists those that work, so
that a test fails when SGLang gains a flag.
"""

import argparse
from collections.abc import Iterable, Mapping, Sequence

from runtime.errors import StartupError

_ATTACH = "run SGLang's own server with this flag, and put Descant in front of it with --engine-url"
_ROUTER = (
    "run prefill and decode as SGLang's own servers behind its router, and give that router to --engine-url "
    "(see docs/deployment.md)"
)


def _by_flag(flags_by_reason: Mapping[str, str]) -> dict[str, str]:
    return {flag: reason for reason, flags in flags_by_reason.items() for flag in flags.split()}


IGNORED = _by_flag(
    {
        "Descant parses the model's output itself (see --format)": "--tool-call-parser --reasoning-parser",
        "Descant encodes and decodes tokens itself": """
            --tokenizer-worker-num --detokenizer-worker-num --skip-tokenizer-init --incremental-streaming-output
            --stream-output --batch-notify-size --enable-tokenizer-batch-encode --disable-tokenizer-batch-decode
            --enable-dynamic-batch-tokenizer --dynamic-batch-tokenizer-batch-size
            --dynamic-batch-tokenizer-batch-timeout
        """,
        "it configures SGLang's HTTP server, which does not run": """
            --completion-template --fastapi-root-path --log-level-http --uvicorn-access-log-exclude-prefixes --warmups
            --enable-http2 --http2-max-concurrent-streams --http2-initial-connection-window-size --enable-ssl-refresh
            --ssl-ca-certs --enable-http-worker-reuseport --delete-ckpt-after-loading --debug-tensor-dump-input-file
            --encoder-register-urls
        """,
        "Descant serves HTTP only": """
            --grpc-mode --smg-grpc-mode --grpc-port --grpc-response-timeout-secs --smg-http-sidecar-port
            --grpc-http-sidecar-port --sidecar --sidecar-args
        """,
        "Descant logs one line per request, and never a prompt": """
            --log-requests --log-requests-level --log-requests-format --log-requests-target
        """,
        "Descant writes its own grammars": """
            --constrained-json-whitespace-pattern --constrained-json-disable-any-whitespace
            --constrained-json-max-whitespace-cnt --disable-outlines-disk-cache
        """,
        "Descant fetches images itself (see --image-host)": """
            --allowed-media-domains --media-url-max-file-size-mb --trust-mm-content-hashes
        """,
        "Descant serves no audio": "--asr-max-buffer-seconds --asr-max-concurrent-sessions",
        "SGLang itself no longer reads it": "--num-continuous-decode-steps --triton-attention-reduce-in-fp32",
        "Descant serves no embeddings; they need SGLang's own server": "--is-embedding",
        f"Descant starts its schedulers as child processes; to use Ray, {_ATTACH}": "--use-ray",
        f"Descant takes no weight updates, so it serves the weights that it loads; to wait for others, {_ATTACH}": """
            --checkpoint-engine-wait-weights-before-ready
        """,
        "a request sets reasoning.max_tokens": "--enable-strict-thinking",
        "a request sets stream_options.include_usage": "--stream-response-default-include-usage",
        "a request sets return_input_ids_in_sglext": "--return-input-ids",
        "a request sets return_output_ids_in_sglext": "--return-output-ids",
        "a request can't replace the template": "--trust-request-chat-template",
        'a Responses request sets truncation to "auto"': "--allow-auto-truncate",
        "usage always has cached_tokens": "--enable-cache-report",
        "responses are stored by default (see --store)": "--enable-response-store",
        "give the template's file with --chat-template": "--hf-chat-template-name",
    }
)
"""These never reach SGLang."""

LIMITED = _by_flag(
    {
        f"Descant lacks the routes that use it; for those, {_ATTACH}": """
            --enable-memory-saver --enable-weights-cpu-backup --enable-draft-weights-cpu-backup --enable-mis
            --enable-streaming-session --enable-pd-role-switch --expert-distribution-recorder-mode --max-ep-size
            --remote-instance-weight-loader-start-seed-via-transfer-engine
        """,
        f"Descant lacks the request fields that use it; for those, {_ATTACH}": """
            --enable-custom-logit-processor --enable-return-hidden-states --return-hidden-states-mode
            --enable-return-aux-hidden-states --return-aux-hidden-state-layer-ids --enable-return-routed-experts
            --enable-return-indexer-topk --sampling-mask-max-tokens --enable-session-radix-cache
        """,
        "only the defaults in --watermark-config apply, since a request has no such field": "--enable-watermark",
        "Descant reads tokenizer.json and config.json itself": """
            --tokenizer-mode --tokenizer-backend --decrypted-config-file
        """,
        "Descant doesn't pass custom labels on": """
            --tokenizer-metrics-custom-labels-header --tokenizer-metrics-allowed-custom-labels
        """,
        "SGLang sees only a request's first and last token; use descant_token_gap_seconds": """
            --bucket-inter-token-latency
        """,
        "Descant chooses each request's rank, by its cached prefix and the load": "--load-balance-method",
        "the engine doesn't know which tokens are reasoning, so it caches them all": "--strip-thinking-cache",
        "recent requests are not dumped on a crash": "--crash-dump-folder",
        f"separate encoders are untested here; to be safe, {_ATTACH}": "--language-only --encoder-urls",
    }
)
"""These reach SGLang, since they change how its engine starts, but part or all of their purpose is lost."""

REFUSED = _by_flag(
    {
        f"Descant can't embed half an engine; {_ROUTER}": "--disaggregation-mode",
        "such an engine generates no text; run it as SGLang's own server": """
            --encoder-only --prefill-only-disable-kv-cache
        """,
    }
)
"""With these nothing could be served. The value `null` is SGLang's way to switch one off."""


def sort_flags(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those to pass on, and the notices. It imports nothing of SGLang's, so a refusal comes at once."""
    sorted_flags, _ = _take([*IGNORED, *LIMITED, *REFUSED], flags)
    for flag, values in sorted_flags.items():
        if flag in REFUSED and values != ["null"]:
            raise StartupError(f"{flag}: {REFUSED[flag]}")
    notices = [f"{flag} is ignored: {IGNORED[flag]}" for flag in sorted_flags if flag in IGNORED]
    notices += [f"{flag} goes to the engine, but {LIMITED[flag]}" for flag in sorted_flags if flag in LIMITED]
    _, passed_on = _take(IGNORED, flags)
    return passed_on, notices


def _take(wanted: Iterable[str], flags: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The wanted flags with their values, and the words that are left. Like SGLang, it reads abbreviations."""
    parser = argparse.ArgumentParser("descant", argparse.SUPPRESS, add_help=False, argument_default=argparse.SUPPRESS)
    for flag in wanted:
        parser.add_argument(flag, dest=flag, nargs="*")
    taken, others = parser.parse_known_args(flags)
    return vars(taken), others
