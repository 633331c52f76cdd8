"""A reply that stops with no text and no call gets one more try, as part of the same choice.

gpt-oss often stops inside its reasoning, or writes a call's arguments there. An agent takes the empty reply for the end
of its task. So the model goes on from the same prompt and its reasoning, now closed, under a grammar that leaves it
only a call or an answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from parsers.conversation import Conversation
from parsers.format import Format, Parser
from parsers.tokens.vocabulary import TokenIds, Vocabulary, token_ids
from runtime.engine.base import EngineRequest
from runtime.generation.caller import Caller
from runtime.generation.workers import in_worker
from runtime.grammars.compiler import Demand, GrammarCompiler


def may_try_again(conversation: Conversation, is_exact: bool, has_own_stop_tokens: bool) -> bool:
    """Not where the client wants the model's tokens as they came, or has itself let the reply add nothing."""
    return not (is_exact or has_own_stop_tokens or conversation.prefill or conversation.text_format)


@dataclass(frozen=True, slots=True)
class SecondTry:
    caller: Caller
    conversation: Conversation
    format: Format
    grammars: GrammarCompiler
    context: int

    async def prepare(
        self, first: EngineRequest, reasoning: str, transcript: Sequence[int] | None, spent_tokens: int
    ) -> tuple[EngineRequest, Parser] | None:
        """None if no token is left for it. Raises `InvalidRequestError` if the grammar can't be made."""
        conversation = replace(self.conversation, has_reasoned=True)
        demand = Demand(conversation, self.caller.owner, self.caller.has_left)

        def begin() -> tuple[TokenIds, Parser]:
            closed = self.format.closed_reasoning(conversation, reasoning)
            closed = _with_written_ids(closed, transcript, self.format.vocabulary)
            parser = self.format.parser(conversation)
            for token in closed:  # So that its transcript is that of one whole reply.
                parser.feed(token)
            return first.prompt + closed, parser

        prompt, parser = await in_worker(self.caller, begin)
        tokens_left = min((first.parameters.max_tokens or self.context) - spent_tokens, self.context - len(prompt))
        if tokens_left <= 0:
            return None
        known = await in_worker(self.caller, lambda: self.grammars.if_known(demand))
        grammar = known or await self.grammars.prepare(demand)
        parameters = replace(first.parameters, max_tokens=tokens_left, min_tokens=None, grammar=grammar.text)
        text = first.text and first.text + self.format.vocabulary.decode(prompt[len(first.prompt) :])
        return replace(first, prompt=prompt, text=text, parameters=parameters, grammar_is_implied=False), parser


def _with_written_ids(closed: TokenIds, transcript: Sequence[int] | None, vocabulary: Vocabulary) -> TokenIds:
    """The engine has cached the model's own ids, which may spell the reasoning otherwise than an encoder would."""
    written = token_ids(transcript or ())[:-1]
    spelled = b"".join(map(vocabulary.spelling, written))
    length = 0
    for count, token in enumerate(closed):
        if length == len(spelled):
            is_same_text = b"".join(map(vocabulary.spelling, closed[:count])) == spelled
            return written + closed[count:] if is_same_text else closed
        length += len(vocabulary.spelling(token))
    return closed
