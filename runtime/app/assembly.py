from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from runtime.api.chat import routes as chat
from runtime.api.completions import routes as completions
from runtime.api.messages import routes as messages
from runtime.api.messages.conventions import ANTHROPIC, OPENAI_WITH_EITHER_KEY
from runtime.api.openapi import ErrorReply, install_spec
from runtime.api.responses import conversation_routes
from runtime.api.responses import routes as responses
from runtime.api.state import ServerState
from runtime.app import codex, operations, render, sessions, status, tokens
from runtime.app.gate import Gate
from runtime.playground import routes as playground

_PROBE_PATHS = frozenset({"/health", "/health_generate", "/ready", "/metrics"})
_STEP_PATHS = "/v1/chat/completions", "/v1/responses", "/v1/messages"
_CONVENTIONS_BY_PATH = {
    "/v1/messages": ANTHROPIC,
    "/v1/models": OPENAI_WITH_EITHER_KEY,
    "/v1/render": OPENAI_WITH_EITHER_KEY,
}


def create_app(state: ServerState) -> FastAPI:
    app = FastAPI(
        title="Descant",
        version=version("descant"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # SGLang's --enable-trace sets a global provider, to which FastAPI would send URLs and errors' messages.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        responses={"4XX": {"model": ErrorReply}, "5XX": {"model": ErrorReply}},
        exception_handlers={HTTPException: _leave_to_gate, RequestValidationError: _leave_to_gate},
    )
    app.state.descant = state
    apis = chat, responses, messages, completions, conversation_routes
    for module in *apis, render, tokens, sessions, status, operations, codex:
        app.include_router(module.router)
    install_spec(app)
    open_paths = _PROBE_PATHS
    if not state.settings.disable_playground:
        app.include_router(playground.router)
        open_paths |= playground.PATHS  # The page has to load before it can ask for a key.
    routes = [route for module in apis for route in module.router.routes if isinstance(route, APIRoute)]
    steps = [route for route in routes if route.path in _STEP_PATHS and route.methods == {"POST"}]
    app.add_middleware(Gate, state, _CONVENTIONS_BY_PATH, open_paths, direct_posts=steps)
    if origins := state.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["x-request-id", "request-id", "retry-after"],
        )
    return app


async def _leave_to_gate(request: Request, error: Exception) -> Response:
    raise error
