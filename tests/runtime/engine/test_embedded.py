from unittest.mock import Mock

from parsers.tokens.vocabulary import token_ids
from runtime.engine.base import EngineRequest
from runtime.engine.embedded import EmbeddedEngine
from runtime.engine.parameters import SamplingParameters
from tests.support.stepped_engine import settle


async def test_a_request_whose_turn_comes_after_a_stall_fails_and_does_not_hang():
    engine, receiver = EmbeddedEngine(Mock(), stall_timeout=1, grammar_backend="llguidance"), Mock()
    engine._schedulers, engine.healthy = Mock(), False
    engine.submit(EngineRequest(token_ids([1]), SamplingParameters()), receiver)
    await settle()
    (error,) = receiver.on_failure.call_args.args
    assert "a scheduler has stopped" in str(error) and not engine._schedulers.generate.called
