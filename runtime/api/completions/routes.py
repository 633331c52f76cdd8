from fastapi import APIRouter, Request, Response

from runtime.api.body import read_body
from runtime.api.completions.request import CompletionRequest
from runtime.api.completions.writer import CompletionWriter
from runtime.api.exchange import Exchange
from runtime.api.openapi import takes
from runtime.api.state import ServerState

router = APIRouter()


@router.post("/v1/completions", openapi_extra=takes(CompletionRequest))
async def create_completion(request: Request) -> Response:
    service, exchange = ServerState.of(request).service, Exchange.of(request)
    with service.admitted():
        body = await read_body(request, CompletionRequest)
        service.check_model(body.model)
        plan = await service.plan_plain(exchange.caller, body.prompts, body.to_sampling())
        writer = CompletionWriter(exchange, service, plan, body)
        return await (writer.send_stream() if body.stream else writer.send_whole())
