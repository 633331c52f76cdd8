"""Probes, metrics and the model list. All answer from state that is already at hand."""

import time

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from parsers.conversation import Json
from runtime.api.state import ServerState
from runtime.transport.exchange import json_response

router = APIRouter()
_STARTED = int(time.time())


@router.get("/health")
async def health(request: Request) -> Response:
    engine = ServerState.of(request).engine
    return json_response({"status": "ok"}) if not engine or engine.healthy else json_response({"status": "failed"}, 503)


@router.get("/ready")
async def ready(request: Request) -> Response:
    state = ServerState.of(request)
    if state.ready:
        return json_response({"status": "ready"})
    return json_response({"status": "draining" if state.draining else "waiting for the engine"}, 503)


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    state = ServerState.of(request)
    of_the_engine = await state.engine.metrics() if state.engine else b""
    return Response(state.metrics.exposition() + of_the_engine, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/models")
async def list_models(request: Request) -> Response:
    state = ServerState.of(request)
    service = state.service
    cards = [_model_card(name, state) for name in service.models.names]
    cards += [_adapter_card(name, path, state) for name, path in (await service.models.adapters()).items()]
    return json_response({"object": "list", "data": cards})


@router.get("/v1/models/{model:path}")
async def retrieve_model(request: Request, model: str) -> Response:
    state = ServerState.of(request)
    service = state.service
    name, adapter = await service.models.choose(model)
    if adapter is None:
        return json_response(_model_card(name, state))
    paths = await service.models.adapters()
    if adapter not in paths:
        raise service.models.not_served(model)
    return json_response(_adapter_card(name, paths[adapter], state))


def _model_card(name: str, state: ServerState) -> Json:
    described: Json = {"id": name, "object": "model", "created": _STARTED, "owned_by": "descant"}
    described |= {"root": name, "parent": None, "max_model_len": state.service.engine.max_tokens or None}
    return described | {"hosted_tools": _hosted_tools(state)}


def _adapter_card(name: str, path: str, state: ServerState) -> Json:
    return _model_card(name, state) | {"root": path, "parent": state.service.name}


def _hosted_tools(state: ServerState) -> list[str]:
    """The types of tool that a response can run here."""
    toolbox = state.backend.toolbox
    is_served = {
        "code_interpreter": toolbox.has_python,
        "mcp": bool(state.settings.mcp_hosts),
        "web_search": toolbox.has_browser,
    }
    return [kind for kind in is_served if is_served[kind]]
