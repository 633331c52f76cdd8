"""Gets the embedded engine ready to start: the device, the default model and SGLang's own flags."""

import argparse
import dataclasses
import logging
import os
import warnings
from typing import Any

from runtime.engine import devices, toolchain
from runtime.engine.internals.arguments import parse_engine_flags
from runtime.engine.salts import check_salts_hold
from runtime.errors import StartupError
from runtime.model_files import pinned_revision
from runtime.settings import Settings
from runtime.telemetry.logs import log


def prepare_embedded(settings: Settings) -> tuple[Settings, Any]:
    """The settings with a model named, and SGLang's parsed arguments. It imports torch, and loads no weights."""
    peeked = _peek(settings)
    if settings.needs_separate_caches:
        check_salts_hold(vars(peeked))
    device = peeked.device or devices.detect_device()
    toolchain.add_environment_to_path()
    if device == "cuda" and (cuda_version := devices.cuda_version()):
        toolchain.check_cuda_toolchain(cuda_version)
    if not settings.model_path:
        settings = dataclasses.replace(
            settings, model_path=devices.DEFAULT_MODELS["cpu" if device == "cpu" else "cuda"]
        )
        log.info("No --model-path was given, so this serves %s, the default for %s", settings.model_path, device)
    if settings.model_path and not settings.tokenizer_path:  # SGLang has one revision for both.
        settings = dataclasses.replace(settings, revision=pinned_revision(settings.model_path, settings.revision))
    device_flags = devices.use_cpu(peeked.tp_size * peeked.dp_size) if device == "cpu" else []
    log.info("Importing SGLang, to run on %s", device)
    try:
        return settings, parse_engine_flags([*device_flags, *engine_argv(settings)])
    except ValueError as error:
        raise StartupError(str(error)) from error


def engine_argv(settings: Settings) -> list[str]:
    shared = {
        "--model-path": settings.model_path,
        "--tokenizer-path": settings.tokenizer_path,
        "--revision": settings.revision,
        "--served-model-name": next(iter(settings.served_model_names), None),
        "--grammar-backend": settings.grammar_backend or "llguidance",
        "--host": settings.host,
        "--port": settings.port or None,
        "--log-level": settings.log_level or "error",
    }
    flags = [f"{flag}={value}" for flag, value in shared.items() if value is not None]
    return [*flags, "--enable-metrics", *settings.engine_flags]


def _peek(settings: Settings) -> argparse.Namespace:
    """The engine flags that have to be known before SGLang is imported."""
    parser = argparse.ArgumentParser(prog="descant", add_help=False, allow_abbrev=False)
    parser.add_argument("--device")
    parser.add_argument("--enable-flexkv", action="store_true")
    parser.add_argument("--radix-cache-backend")
    parser.add_argument("--tp-size", "--tp", "--tensor-parallel-size", type=int, default=1)
    parser.add_argument("--dp-size", "--dp", "--data-parallel-size", type=int, default=1)
    return parser.parse_known_args(settings.engine_flags)[0]


def quieten_imports() -> None:
    """Here, and through the environment in SGLang's processes.

    Call it on the event loop. FastAPI saves and restores the warnings' filters there, and could undo another thread's.
    """
    if "PYTHONWARNINGS" not in os.environ:
        os.environ["PYTHONWARNINGS"] = "ignore"
        warnings.simplefilter("ignore")
    logging.getLogger().setLevel(logging.ERROR)
    for variable, quiet in {"TRANSFORMERS_VERBOSITY": "error", "TORCH_CPP_LOG_LEVEL": "ERROR"}.items():
        os.environ.setdefault(variable, quiet)
