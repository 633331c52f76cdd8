"""A stand-in for an SGLang server's native API that plays staged tokens. It has no grammars.

It runs on a thread of the test's own process, so a test can look at what it was sent.
"""

import asyncio
import contextlib
import json
import re
import secrets
import threading
from dataclasses import dataclass, field

import orjson
from aiohttp import web
from tokenizers import Tokenizer

from tests.support import o200k
from tests.support.servers import free_port

MARKER = re.compile(r"\[\[play [0-9a-f]{12}\]\]")
CACHED_TOKENS = 7


@dataclass
class Play:
    """Put `marker` in a prompt, and the engine answers with these tokens."""

    turns: list[list[int]]
    """Turn k plays when `turn_mark` stands k times after the marker. The last turn repeats."""
    turn_mark: str = "<|call|>"
    step: int = 1
    """Tokens in each event."""
    pause: float = 0
    """Seconds before each event."""
    hold_after: int | None = None
    """After this many tokens the engine waits until `release()`."""
    die_after: int | None = None
    """After this many tokens the engine cuts the connection."""
    gives_up_after: int | None = None
    """After this many tokens under a grammar, the engine writes only stop tokens, as when llguidance gives up."""
    refusal: str | None = None
    under_grammar: str | None = None
    """Plays in the place of the turns when a request has a grammar, as the second try after an empty turn has."""
    marker: str = field(default_factory=lambda: f"[[play {secrets.token_hex(6)}]]")
    requests: list[dict] = field(default_factory=list)
    """Each `/generate` body, oldest first."""
    prompts: list[str] = field(default_factory=list)
    """Their `input_ids` as text, with control tokens spelled out."""
    aborts: int = 0

    def release(self):
        self.hold_after = None


class ScriptedEngine:
    """A context manager. After `stop()`, `start()` brings it back on the same port."""

    def __init__(self, model_folder=None, incremental=True, api_key=None, has_cache=False, **server_info):
        """Unless it `has_cache`, it says of every prompt that `CACHED_TOKENS` were cached."""
        self.cache = [] if has_cache else None
        """Each salt and sequence that it has served."""
        self.queue_seconds = 0
        self.model_folder = model_folder or o200k.model_folder()
        self.running = set()
        self.headers = {}
        """Those of the last `/generate`."""
        self.adapters = {}
        """Each LoRA adapter's path, by its name."""
        self.flushes = []
        """The query and the `Authorization` header of each `/flush_cache`."""
        self._tokenizer = Tokenizer.from_file(str(self.model_folder / "tokenizer.json"))
        eos = json.loads((self.model_folder / "generation_config.json").read_text()).get("eos_token_id", [])
        self._eos = set(eos if isinstance(eos, list) else [eos])
        self._info = {"max_req_input_len": o200k.CONTEXT - 6, "incremental_streaming_output": incremental}
        self._info |= {"grammar_backend": "llguidance"} | server_info
        self._incremental, self._api_key, self._port = incremental, api_key, free_port()
        self._plays = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}"

    def stage(self, *turns, **options):
        """Each turn is token ids, or text in which control tokens are spelled out."""
        play = Play([self.encode(turn) if isinstance(turn, str) else list(turn) for turn in turns], **options)
        self._plays[play.marker] = play
        return play

    def encode(self, text):
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def start(self):
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=1 << 28, middlewares=[self._check_key])
        app.router.add_get("/health", self._health)
        app.router.add_get("/health_generate", self._health)
        app.router.add_get("/server_info", self._server_info)
        app.router.add_get("/model_info", self._model_info)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/flush_cache", self._flush_cache)
        app.router.add_post("/abort_request", self._abort)
        app.router.add_post("/generate", self._generate)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=4096).start()

    @web.middleware
    async def _check_key(self, request, handler):
        allowed = not self._api_key or request.headers.get("Authorization") == f"Bearer {self._api_key}"
        return await handler(request) if allowed or request.path.startswith("/health") else web.Response(status=401)

    async def _health(self, request):
        return web.Response()

    async def _server_info(self, request):
        return web.json_response(self._info)

    async def _model_info(self, request):
        return web.json_response({"model_path": str(self.model_folder), "weight_version": "step-7"})

    async def _models(self, request):
        cards = [{"id": name, "root": path, "parent": "base"} for name, path in self.adapters.items()]
        return web.json_response({"data": [{"id": "base", "root": "base", "parent": None}, *cards]})

    async def _flush_cache(self, request):
        self.flushes.append((dict(request.query), request.headers.get("Authorization")))
        return web.Response(status=400, text="Flush cache failed.") if self.running else web.Response()

    async def _abort(self, request):
        self.running.discard((await request.json())["rid"])
        return web.Response()

    async def _generate(self, request):
        """Like SGLang at its worst, it goes on decoding for a closed connection until it is told to abort."""
        body, self.headers = orjson.loads(await request.read()), dict(request.headers)
        play, tokens = self._find_play(body)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        self.running.add(body["rid"])
        try:
            async for event in self._events(body, play, tokens):
                with contextlib.suppress(ConnectionError):
                    await response.write(b"data: %b\n\n" % orjson.dumps(event))
            with contextlib.suppress(ConnectionError):
                await response.write(b"data: [DONE]\n\n")
        except _Death:
            request.transport.close()
        finally:
            self.running.discard(body["rid"])
        return response

    def _find_play(self, body):
        prompt = self._tokenizer.decode(body["input_ids"], skip_special_tokens=False)
        markers = MARKER.findall(prompt)
        if not markers:
            return Play([]), self.encode("<|channel|>final<|message|>Hello.<|return|>")
        play = self._plays[markers[-1]]
        play.requests.append(body)
        play.prompts.append(prompt)
        if play.under_grammar is not None and "ebnf" in body["sampling_params"]:
            return play, self.encode(play.under_grammar)
        turn = prompt.rpartition(play.marker)[2].count(play.turn_mark)
        return play, play.turns[min(turn, len(play.turns) - 1)]

    async def _events(self, body, play, tokens):
        if "lora_path" in body and body["lora_path"] not in self.adapters:
            message = f"Got LoRA adapter that has never been loaded: {body['lora_path']}"
            yield {"error": {"message": message, "code": 400}}
            return
        if play.refusal:
            yield {"error": {"message": play.refusal, "code": 400}}
            return
        tokens, ending = self._until_stop(tokens, body["sampling_params"], play)
        sent, finish = 0, None
        prefill = {"cached_tokens": self._look_up(body, tokens), "queue_time": self.queue_seconds}
        while not finish:
            await asyncio.sleep(play.pause)
            while body["rid"] in self.running and play.hold_after is not None and sent >= play.hold_after:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            if play.die_after is not None and sent >= play.die_after:
                raise _Death
            end = min(sent + play.step, len(tokens))
            finish = ending if end == len(tokens) else None
            if body["rid"] not in self.running:
                play.aborts += 1
                finish = {"type": "abort", "message": "Aborted", "status_code": None}
            yield _event(body, tokens[sent if self._incremental else 0 : end], end, finish, prefill)
            sent = end

    def _look_up(self, body, tokens):
        if self.cache is None:
            return CACHED_TOKENS
        salt, prompt = body.get("cache_salt"), body["input_ids"]
        shared = [shared_length(prompt[:-1], ids) for other, ids in self.cache if other == salt]
        self.cache.append((salt, prompt + tokens))
        return max(shared, default=0)

    def _until_stop(self, tokens, params, play):
        stops = self._eos | set(params.get("stop_token_ids") or ())
        endless_stops = [min(self._eos, default=0)] * 5
        if "ebnf" in params and play.gives_up_after is not None:
            tokens = [*tokens[: play.gives_up_after], *endless_stops]
        elif "ebnf" in params and params.get("ignore_eos") and tokens[-1] in self._eos:
            tokens = [*tokens, *self.encode("."), *endless_stops]  # The mark that Descant's grammar ends with.
        if params.get("ignore_eos"):
            stops = set()
        tokens = tokens[: params.get("max_new_tokens", 128)]
        for count, token in enumerate(tokens, 1):
            if token in stops:
                return tokens[:count], {"type": "stop", "matched": token}
        return tokens, {"type": "length", "length": len(tokens)}


def shared_length(one, other):
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


class _Death(Exception):
    pass


def _event(body, shown, total, finish, prefill):
    meta = {"finish_reason": finish, "prompt_tokens": len(body["input_ids"]), "completion_tokens": total}
    if body.get("return_logprob"):
        ranks = range(body["top_logprobs_num"])
        meta["output_token_logprobs"] = [[-0.5, token, None] for token in shown]
        meta["output_top_logprobs"] = [[[-0.5 - rank, token + rank, None] for rank in ranks] for token in shown]
    if body.get("logprob_start_len") == 0:
        first, *rest = body["input_ids"]
        meta["input_token_logprobs"] = [[None, first, None], *([-0.25, token, None] for token in rest)]
        meta["input_top_logprobs"] = [None, *([[-0.25 - rank, token + rank, None] for rank in ranks] for token in rest)]
    return {"output_ids": shown, "meta_info": meta | prefill}
