"""Probes, metrics and the model list. All answer from state that is already at hand."""

import time

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from parsers.conversation import Json
from runtime.api.state import ServerState
from runtime.generation.service import Service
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
    return json_response({"object": "list", "data": [_model(ServerState.of(request).service)]})


@router.get("/v1/models/{model:path}")
async def retrieve_model(request: Request, model: str) -> Response:
    service = ServerState.of(request).service
    service.check_model(model)
    return json_response(_model(service))


def _model(service: Service) -> Json:
    described = {"id": service.name, "object": "model", "created": _STARTED, "owned_by": "descant"}
    return described | {"max_model_len": service.engine.max_tokens or None}
