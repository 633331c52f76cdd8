from fastapi import APIRouter, Request, Response

from runtime.api.body import read_body
from runtime.api.completions.request import CompletionRequest
from runtime.api.completions.writer import CompletionWriter
from runtime.api.openapi import takes
from runtime.api.state import ServerState
from runtime.generation.workers import in_worker, in_worker_unless_small
from runtime.transport.exchange import Exchange

router = APIRouter()


@router.post("/v1/completions", openapi_extra=takes(CompletionRequest))
async def create_completion(request: Request) -> Response:
    exchange = Exchange.of(request)
    with ServerState.of(request).admitted(Exchange.of(request).caller) as service:
        body = await read_body(request, CompletionRequest)
        await body.choose_model(exchange.caller, service)
        shape = await in_worker_unless_small(exchange.caller, body.answer_shape)
        adds_leading_tokens = body.add_special_tokens is not False
        plan = await service.plan_plain(exchange.caller, body.prompts, body.to_sampling(), shape, adds_leading_tokens)
        echoes = await in_worker(exchange.caller, lambda: body.texts(service.vocabulary)) if body.echo else None
        writer = CompletionWriter(exchange, service, plan, body, echoes)
        return await (writer.send_stream() if body.stream else writer.send_whole())
