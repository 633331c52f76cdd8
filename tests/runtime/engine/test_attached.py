"""The life of a server that is attached to an engine."""

import datetime
import os
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from tests.support import cohere, servers, templates, wire
from tests.support.scripted_engine import ScriptedEngine
from tests.support.servers import eventually

TEXT = "静夜思 🦩 " * 5
SCRIPT = f"<|START_RESPONSE|>{TEXT}<|END_RESPONSE|><|END_OF_TURN_TOKEN|>"


@pytest.fixture
def small_engine():
    """Its small vocabulary makes for a quick start."""
    with ScriptedEngine(cohere.model_folder("command3"), incremental=False, api_key="engine-key") as scripted:
        yield scripted


def attached(engine, *flags):
    return servers.attached(engine, "--engine-api-key", "engine-key", *flags)


def probes(server):
    return server.status("/health"), server.status("/ready")


def test_it_loads_no_torch_and_announces_its_url(server):
    assert wire.ask(server.http, "chat", "Hi.", response_format={"type": "json_object"}).text
    assert not [each.path for each in server.process.memory_maps() if "torch" in each.path or "xgrammar" in each.path]
    assert eventually(lambda: f"curl {server.url}/v1/chat/completions" in server.log())


@pytest.mark.slow
def test_it_answers_probes_while_loading_and_follows_a_late_and_restarting_engine(small_engine, tmp_path):
    engine, folder = small_engine, small_engine.model_folder
    for file in folder.iterdir():
        if file.name != "tokenizer.json":
            (tmp_path / file.name).symlink_to(file)
    os.mkfifo(tmp_path / "tokenizer.json")  # Loading waits until the test writes the file.
    engine.stop()
    flags = "--engine-url", engine.url, "--model-path", tmp_path
    with servers.started(*flags, env={"DESCANT_ENGINE_API_KEY": "engine-key"}) as server, ThreadPoolExecutor() as pool:
        server.wait_until_up("/health")
        assert (*probes(server), server.status("/metrics")) == (200, 503, 200)
        assert "loading" in wire.error_of(wire.send(server.http, "chat", "Hi."), 503)["message"]
        (tmp_path / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes())
        eventually(lambda: "Waiting for the engine" in server.log(), 60)
        for _ in range(2):
            assert probes(server) == (200, 503)
            refusal = wire.send(server.http, "responses-stream", "Hi.")
            assert (wire.error_of(refusal, 503)["code"], refusal.headers["retry-after"]) == ("engine_unavailable", "1")
            engine.start()
            server.wait_until_up()
            for mode in wire.MODES:
                assert wire.ask(server.http, mode, engine.stage(SCRIPT, step=2).marker).text == TEXT
            play = engine.stage(SCRIPT, hold_after=9)
            interrupted = pool.submit(wire.send, server.http, "chat", play.marker)
            eventually(lambda play=play: play.requests)
            engine.stop()
            assert wire.error_of(interrupted.result(), 502)["code"] == "engine_failed"
            eventually(lambda: server.status("/ready") == 503)
        engine.start()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_requests_finish_with_the_port_open(small_engine, number):
    play = small_engine.stage(SCRIPT, hold_after=9)
    with ThreadPoolExecutor(4) as pool, attached(small_engine) as server:
        replies = [pool.submit(wire.ask, server.http, mode, play.marker) for mode in wire.MODES]
        eventually(lambda: len(play.requests) == 4)
        server.process.send_signal(number)
        eventually(lambda: probes(server) == (200, 503))
        refusal = wire.send(server.http, "chat", "Hi.")
        assert (wire.error_of(refusal, 503)["code"], refusal.headers["connection"]) == ("shutting_down", "close")
        play.release()
        assert [reply.result().text for reply in replies] == [TEXT] * 4
        assert server.process.wait(30) == 0 and "Traceback" not in server.log()


@pytest.mark.slow
def test_a_background_response_is_finished_and_stored_before_the_exit(small_engine, tmp_path):
    play, store = small_engine.stage(SCRIPT, hold_after=9), ("--store", f"sqlite:///{tmp_path}/state.db")
    with attached(small_engine, *store) as server:
        started = wire.post(server.http, wire.RESPONSES, input=play.marker, background=True).json()
        server.process.terminate()
        eventually(lambda: probes(server) == (200, 503))
        play.release()
        assert server.process.wait(30) == 0
    with attached(small_engine, *store) as server:
        assert wire.responses_reply(server.http.get(f"{wire.RESPONSES}/{started['id']}").json()).text == TEXT


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["deadline", "second-ctrl-c"])
def test_what_outlasts_the_drain_gets_an_error_and_is_aborted(small_engine, cause):
    play, seconds = small_engine.stage(SCRIPT, hold_after=9), 0.2 if cause == "deadline" else 600
    with ThreadPoolExecutor() as pool, attached(small_engine, "--drain-seconds", seconds) as server:
        whole = pool.submit(wire.send, server.http, "chat", play.marker)
        with server.http.stream("POST", wire.CHAT, json=wire.request_for("chat-stream", play.marker)[1]) as stream:
            eventually(lambda: len(play.requests) == 2)
            server.process.send_signal(signal.SIGINT)
            if cause != "deadline":
                eventually(lambda: server.status("/ready") == 503)
                server.process.send_signal(signal.SIGINT)
            stream.read()
        assert wire.events(stream)[-1]["error"]["code"] == wire.error_of(whole.result(), 503)["code"] == "shutting_down"
        assert server.process.wait(30) == 0
        assert eventually(lambda: play.aborts == 2)


@pytest.mark.slow
def test_a_wrong_engine_key_ends_the_start_with_its_cause(small_engine):
    with servers.started(*servers.attach_flags(small_engine)) as server:
        assert server.process.wait(60) == 1
        assert "--engine-api-key" in server.log() and "Traceback" not in server.log()


@pytest.mark.slow
def test_it_streams_over_https(small_engine, tmp_path):
    key, name = ed25519.Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    period = datetime.datetime(2020, 1, 1), datetime.datetime(2100, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *period).sign(key, None)
    pem, sealed = serialization.Encoding.PEM, serialization.BestAvailableEncryption(b"sesame")
    (tmp_path / "cert").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, sealed))
    flags = "--ssl-certfile", tmp_path / "cert", "--ssl-keyfile", tmp_path / "key", "--ssl-keyfile-password", "sesame"
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(tmp_path / "cert")
    trust.check_hostname = False
    with servers.started(*servers.attach_flags(small_engine), "--engine-api-key", "engine-key", *flags) as server:
        url = server.url.replace("http:", "https:")
        eventually(lambda: f"at {url}/v1" in server.log(), 60)
        with httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=60) as http:
            assert wire.ask(http, "chat-stream", small_engine.stage(SCRIPT).marker).text == TEXT


@pytest.mark.slow
def test_a_deterministic_engine_gets_a_seed_for_each_choice_and_never_min_p():
    with (
        ScriptedEngine(cohere.model_folder("command3"), enable_deterministic_inference=True) as engine,
        servers.attached(engine, "--preferred-sampling-params", '{"min_p": 0.1}') as server,
    ):
        play = engine.stage(SCRIPT)
        wire.ask(server.http, "chat", play.marker, n=3)
        wire.ask(server.http, "chat", play.marker, min_p=0.05, temperature=0)
        assert wire.error_of(wire.send(server.http, "chat", play.marker, min_p=0.05))["param"] == "min_p"
        sent = [request["sampling_params"] for request in play.requests]
        assert len({each["sampling_seed"] for each in sent}) == 4 and not any("min_p" in each for each in sent)
        assert "The default min_p is left out" in server.log()


@pytest.mark.slow
def test_a_base_model_serves_completions_and_says_why_not_chat(tmp_path):
    for file in templates.sentencepiece_folder().glob("*.json"):
        (tmp_path / file.name).symlink_to(file)
    with ScriptedEngine(tmp_path) as engine, servers.attached(engine, "--api-key", "one", "two") as server:
        server.http.headers["Authorization"] = "Bearer one"
        assert wire.post(server.http, "/v1/completions", prompt="Hi.").json()["choices"][0]["text"]
        for mode in wire.MODES:
            assert wire.error_of(wire.send(server.http, mode, "Hi."))["code"] == "no_chat_template"
        assert "has no chat template" in server.log()
        # Among several keys, none is the operator's.
        assert wire.error_of(server.http.post("/flush_cache"), 403)["code"] == "admin_key_needed"
