"""`POST /v1/responses/compact`: a response that only compacts, in another envelope."""

from fastapi import Request, Response

from parsers.errors import InvalidRequestError
from runtime.api.body import read_body
from runtime.api.responses.create import run_to_end
from runtime.api.responses.request import ResponsesRequest
from runtime.api.state import ServerState
from runtime.transport.exchange import Exchange, json_response


class CompactRequest(ResponsesRequest):
    """Give the tools and settings of the responses so far, or the summary's prompt will miss the cache."""

    model: str

    @property
    def stores(self) -> bool:
        return False

    @property
    def only_compacts(self) -> bool:
        return True

    @property
    def only_warms_up(self) -> bool:
        return False

    def check(self) -> None:
        for name in "stream", "background", "conversation":
            if getattr(self, name):
                advice = "create a response whose last input item is a compaction_trigger"
                raise InvalidRequestError(f"{name}: this route doesn't take it; {advice}", name)
        super().check()


async def compact(request: Request) -> Response:
    """Summarises a history into one compaction item, with which to start the next input. Nothing is stored."""
    with ServerState.of(request).admitted(Exchange.of(request).caller):
        response = await run_to_end(await read_body(request, CompactRequest), request)
    if response["status"] != "completed":
        raise InvalidRequestError("max_output_tokens: the summary needs more", "max_output_tokens")
    fields = {name: response[name] for name in ("id", "created_at", "output", "usage")}
    return json_response(fields | {"object": "response.compaction"})
