"""The stages of start-up, which fill in the server's state while its probes already answer."""

import asyncio
import functools

from parsers.format import Format, FormatSettings
from parsers.registry import load_format
from runtime.api.state import ServerState
from runtime.engine.base import Engine
from runtime.engine.children import in_parent_thread
from runtime.engine.embedded import EmbeddedEngine
from runtime.engine.remote import RemoteEngine
from runtime.engine.startup import prepare_embedded, quieten_imports
from runtime.errors import ApiError
from runtime.generation.service import Service
from runtime.model_files import read_model_files
from runtime.responses.backend import Backend
from runtime.settings import Settings
from runtime.telemetry.logs import log

_USUAL_CONTEXT = 131072


async def load(state: ServerState) -> asyncio.Task[None]:
    """Returns the task that runs the engine. All that can be refused quickly is refused before any weights load."""
    settings = state.settings
    server_args = None
    if not settings.engine_url:
        if settings.log_level not in ("debug", "info"):
            quieten_imports()
        settings, server_args = await in_parent_thread(functools.partial(prepare_embedded, settings))
    if server_args and server_args.node_rank > 0:
        state.engine = _embedded(server_args, settings)
    else:
        state.loaded_backend = await Backend.open(settings, state.metrics, state.tenants)
        model_format = await in_parent_thread(functools.partial(_read_format, settings))
        state.engine = _embedded(server_args, settings) if server_args else _remote(model_format, settings)
        state.loaded_service = Service(model_format, state.engine, settings, state.metrics, state.backend.recorder)
        state.loading_grammars = asyncio.create_task(_load_grammars(state.loaded_service, is_attached=not server_args))
    state.loaded = True
    return asyncio.create_task(state.engine.run())


async def _load_grammars(service: Service, is_attached: bool) -> None:
    while is_attached and not service.engine.ready:  # noqa: ASYNC110
        await asyncio.sleep(0.02)  # Only then is its back end known.
    try:
        await service.grammars.load()
    except ApiError as error:
        log.error("Requests that need a grammar may fail: %s", error)


def _read_format(settings: Settings) -> Format:
    assert settings.model_path
    log.info("Reading the tokenizer of %s", settings.model_path)
    files = read_model_files(
        settings.model_path,
        settings.tokenizer_path,
        settings.revision,
        settings.chat_template,
        settings.token_cache_mb << 20,
    )
    choices = FormatSettings(settings.identity, settings.date, settings.strict_headers, settings.tool_prompt_format)
    model_format = load_format(files, choices, settings.format or ("template" if settings.chat_template else None))
    log.info("The format is %s", model_format.description)
    for warning in model_format.warnings:
        log.warning("%s", warning)
    return model_format


def _embedded(server_args: object, settings: Settings) -> Engine:
    from runtime.engine.internals.schedulers import Schedulers

    log.info("Starting SGLang's schedulers and loading the weights; --log-level info shows its progress")
    start = functools.partial(Schedulers, server_args)
    return EmbeddedEngine(start, settings.engine_stall_seconds, settings.grammar_backend or "llguidance")


def _remote(model_format: Format, settings: Settings) -> Engine:
    assert settings.engine_url
    config = model_format.files.config
    context = config.get("text_config", config).get("max_position_embeddings", _USUAL_CONTEXT)
    grammar_backend = settings.grammar_backend or "xgrammar"
    return RemoteEngine(
        settings.engine_url,
        settings.engine_api_key,
        context,
        grammar_backend,
        settings.engine_admin_api_key,
        settings.needs_separate_caches,
    )
