"""Descant attached to SGLang's real router, with a scripted prefill worker and a scripted decode worker behind it."""

import sys

import pytest

from tests.support import cohere, data, servers, wire
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.slow
BOOTSTRAP_PORT = 8998


def started_router(prefill, decode):
    command = sys.executable, "-m", "sglang_router.launch_router"
    local = "--host", "127.0.0.1", "--prometheus-host", "127.0.0.1", "--prometheus-port", servers.free_port()
    workers = "--pd-disaggregation", "--prefill", prefill.url, BOOTSTRAP_PORT, "--decode", decode.url
    installed = {"PYTHONPATH": str(data.wheel_files("sglang-router==0.3.2"))}
    return servers.started(*local, *workers, command=command, env=installed)


def test_both_workers_get_the_request_and_the_client_gets_the_decoders_tokens():
    folder = cohere.model_folder("command3")
    with ScriptedEngine(folder) as prefill, ScriptedEngine(folder) as decode, started_router(prefill, decode) as router:
        decoded = decode.stage("<|START_RESPONSE|>静夜思 🦩<|END_RESPONSE|><|END_OF_TURN_TOKEN|>")
        prefilled = prefill.stage("<|START_RESPONSE|>", marker=decoded.marker)
        prefill.adapters = decode.adapters = {"sql": "/adapters/sql"}
        with servers.started("--engine-url", router.url, "--model-path", folder) as server:
            router.wait_until_up("/readiness")
            server.wait_until_up()
            for mode in wire.MODES:
                assert wire.ask(server.http, mode, decoded.marker, model="default:sql", priority=3).text == "静夜思 🦩"
            assert server.status("/health_generate") == server.status("/flush_cache") == 200
        assert len(prefill.flushes) == len(decode.flushes) == 1
    assert prefilled.requests == decoded.requests
    assert {(each["bootstrap_port"], each["lora_path"], each["priority"]) for each in decoded.requests} == {
        (BOOTSTRAP_PORT, "sql", 3)
    }
    assert len({each["bootstrap_room"] for each in decoded.requests}) == len(wire.MODES)
