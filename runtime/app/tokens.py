"""Text to token ids and back, for evaluation harnesses and trainers that load no tokenizer of their own."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field, StrictInt

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from parsers.format import ModelFiles
from parsers.tokens.markup import encode_markup
from parsers.tokens.vocabulary import Vocabulary
from runtime.api.body import read_body, read_body_with, validate
from runtime.api.chat.request import ChatRequest
from runtime.api.model_fields import ModelFields
from runtime.api.openapi import takes
from runtime.api.state import ServerState
from runtime.generation.sampling import check_token_ids
from runtime.generation.workers import in_worker, in_worker_unless_small
from runtime.limits import MAX_TOKENIZED_CHARACTERS, MAX_TOKENIZED_TEXTS
from runtime.transport.exchange import Exchange, json_response

router = APIRouter()


class TokenizeRequest(ModelFields):
    prompt: str | Annotated[list[str], Field(max_length=MAX_TOKENIZED_TEXTS)]
    """Where it spells a control token, that token is meant."""
    add_special_tokens: bool = True
    """False leaves out the tokenizer's leading tokens, such as BOS."""

    def encode(self, vocabulary: Vocabulary) -> Json:
        texts = [self.prompt] if isinstance(self.prompt, str) else self.prompt
        if sum(map(len, texts)) > MAX_TOKENIZED_CHARACTERS:
            raise InvalidRequestError(f"prompt: it may have at most {MAX_TOKENIZED_CHARACTERS} characters", "prompt")
        leading = vocabulary.leading_tokens if self.add_special_tokens else []
        encoded = [leading + encode_markup(text, vocabulary).tolist() for text in texts]
        if isinstance(self.prompt, str):
            return {"tokens": encoded[0], "count": len(encoded[0])}
        return {"tokens": encoded, "count": list(map(len, encoded))}


class DetokenizeRequest(ModelFields):
    tokens: list[StrictInt] | Annotated[list[list[StrictInt]], Field(max_length=MAX_TOKENIZED_TEXTS)]
    skip_special_tokens: bool = True
    """False spells out the control tokens."""


@router.post("/tokenize", openapi_extra=takes(TokenizeRequest, ChatRequest))
@router.post("/v1/tokenize", include_in_schema=False)
async def tokenize(request: Request) -> Response:
    """Takes a `prompt`, or a Chat body with `messages`."""
    caller = Exchange.of(request).caller
    with ServerState.of(request).admitted(Exchange.of(request).caller) as service:
        body = await read_body_with(request, lambda data: validate(data, _tokenize_shape(data)))
        await body.choose_model(caller, service)
        context = {"max_model_len": service.engine.max_tokens}
        if isinstance(body, TokenizeRequest):
            return await in_worker(caller, lambda: json_response(body.encode(service.vocabulary) | context))
        conversation = await in_worker_unless_small(caller, body.to_conversation)
        prompt = await service.render(caller, conversation, "messages")
        return json_response({"tokens": prompt.tolist(), "count": len(prompt)} | context)


@router.post("/detokenize", openapi_extra=takes(DetokenizeRequest))
@router.post("/v1/detokenize", include_in_schema=False)
async def detokenize(request: Request) -> Response:
    """The text is under both SGLang's name, `text`, and vLLM's, `prompt`."""
    caller = Exchange.of(request).caller
    with ServerState.of(request).admitted(Exchange.of(request).caller) as service:
        body = await read_body(request, DetokenizeRequest)
        await body.choose_model(caller, service)

        def decode(tokens: list[int]) -> str:
            check_token_ids(tokens, service.format, "tokens")
            if body.skip_special_tokens:
                tokens = [token for token in tokens if token in service.vocabulary.pieces]
            return service.vocabulary.decode(tokens)

        def reply() -> Response:
            lists = [member for member in body.tokens if isinstance(member, list)]
            ids = [member for member in body.tokens if isinstance(member, int)]
            text = list(map(decode, lists)) if lists else decode(ids)
            return json_response({"text": text, "prompt": text})

        return await in_worker_unless_small(caller, reply)


@router.get("/tokenizer_info")
async def tokenizer_info(request: Request) -> Response:
    """vLLM's route, by which lm-eval learns that it can tokenize here."""
    files = ServerState.of(request).service.format.files
    tokens = {role: files.special_token(role) or None for role in ("bos_token", "pad_token", "unk_token")}
    described = {"tokenizer_class": files.tokenizer_config.get("tokenizer_class"), "chat_template": files.chat_template}
    return json_response(tokens | {"eos_token": _eos_spelling(files)} | described)


def _tokenize_shape(data: Json) -> type[TokenizeRequest | ChatRequest]:
    if data.get("messages") is None:
        return TokenizeRequest
    if data.get("prompt") is not None:
        raise InvalidRequestError("give prompt or messages, not both", "prompt")
    return ChatRequest


def _eos_spelling(files: ModelFiles) -> str | None:
    """Where the tokenizer's config names none, the model's may."""
    return files.special_token("eos_token") or files.vocabulary.decode(sorted(files.eos_tokens)[:1]) or None
