"""Each container's arguments and environment, given to the real flag parsers."""

import json
import os
import subprocess
import sys
from unittest import mock
from urllib.parse import urlsplit

import pytest

from runtime.engine.startup import engine_argv
from runtime.process.flags import parse_flags, parse_sandbox_flags
from tests.launch.manifests import OVERLAYS, SECRET, pods, policies_of, resources, serving_pods
from tests.support import servers
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.slow

# After the drain: last words to open streams, closing the store, killing the schedulers and closing the port.
SECONDS_TO_EXIT = 30
# In a process of its own, since importing SGLang changes the environment. Making a ServerArgs would read the model.
PARSE_WITH_SGLANG = """
import argparse, json, sys
from sglang.srt.server_args import ServerArgs

parser = argparse.ArgumentParser(allow_abbrev=False)
ServerArgs.add_cli_args(parser)
print(json.dumps([vars(parser.parse_args(flags)) for flags in json.load(sys.stdin)], default=str))
"""


def settings_of(pod):
    with mock.patch.dict(os.environ, pod.environment, clear=True):
        settings, notices = parse_flags(pod.flags_of("descant"))
    assert notices == []
    return settings


def descant_pods(overlay):
    found = [pod for pod in pods(overlay) if pod.flags_of("descant")]
    assert found
    return found


@pytest.fixture(scope="module")
def engines():
    """For each overlay, its GPU pods and what SGLang's parser makes of their flags."""
    gpu_pods = [(overlay, pod) for overlay in OVERLAYS for pod in pods(overlay) if pod.gpus]
    flags = [pod.flags_of("sglang.launch_server") or engine_argv(settings_of(pod)) for _, pod in gpu_pods]
    done = subprocess.run(
        [sys.executable, "-c", PARSE_WITH_SGLANG], input=json.dumps(flags), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    found = {}
    for (overlay, pod), arguments in zip(gpu_pods, json.loads(done.stdout.splitlines()[-1]), strict=True):
        found.setdefault(overlay, []).append((pod, arguments))
    return found


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_descant_listens_on_the_pods_port_and_wants_a_key(overlay):
    for pod in descant_pods(overlay):
        settings = settings_of(pod)
        assert (settings.host, settings.port) == ("0.0.0.0", pod.ports["http"])
        assert settings.api_keys == settings.encryption_keys == [SECRET]
        assert bool(pod.gpus) != bool(settings.engine_url)


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_grace_period_is_the_hook_the_drain_and_the_exit(overlay):
    drain_seconds = settings_of(descant_pods(overlay)[0]).drain_seconds
    for pod in serving_pods(overlay):  # An attached engine has to outlast the same requests.
        _, hook_seconds = pod.container["lifecycle"]["preStop"]["exec"]["command"]
        assert pod.spec["terminationGracePeriodSeconds"] == int(hook_seconds) + drain_seconds + SECONDS_TO_EXIT


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_sglang_takes_the_flags_and_has_a_gpu_for_each_rank(engines, overlay):
    for pod, arguments in engines[overlay]:
        assert arguments["tp_size"] * arguments["dp_size"] == pod.gpus * pod.group_size
        assert (arguments["nnodes"], arguments["node_rank"]) == (pod.group_size, pod.rank)
        assert bool(arguments["dist_init_addr"]) == (pod.group_size > 1)
        assert arguments["enable_metrics"]


def test_the_front_ends_agree_with_their_engine_and_their_database(engines):
    [front_end], [(engine_pod, engine)] = descant_pods("attached"), engines["attached"]
    settings = settings_of(front_end)
    assert (engine["model_path"], engine["api_key"]) == (settings.model_path, settings.engine_api_key)
    assert (engine["host"], engine["port"]) == ("0.0.0.0", engine_pod.ports["http"])
    store = urlsplit(settings.store)
    database = pod_behind(store).environment
    assert pod_behind(urlsplit(settings.engine_url)) == engine_pod
    assert (store.username, store.path) == (database["POSTGRES_USER"], f"/{database['POSTGRES_DB']}")
    [policy] = policies_of(pod_behind(store), "attached")
    assert front_end.matches(policy["ingress"][0]["from"][0]["podSelector"]["matchLabels"])


def test_the_sandbox_is_where_descant_looks_and_has_room_but_no_egress_and_only_its_own_key():
    [descant] = descant_pods("tools")
    [url] = settings_of(descant).tool_servers
    sandbox = pod_behind(urlsplit(url), "tools")
    with mock.patch.dict(os.environ, sandbox.environment, clear=True):
        settings = parse_sandbox_flags(sandbox.flags_of("runtime.sandbox_server"))
    assert settings.sandbox_key == settings_of(descant).sandbox_key == SECRET
    assert (settings.host, settings.port) == ("0.0.0.0", sandbox.ports["http"])
    needed_mb = settings.sandbox_containers * (settings.sandbox_memory_mb + 3 * settings.sandbox_disk_mb)
    assert needed_mb < int(sandbox.container["resources"]["limits"]["memory"].removesuffix("Gi")) << 10
    assert list(sandbox.environment.values()).count(SECRET) == 1
    [rules] = policies_of(sandbox, "tools")
    assert descant.matches(rules["ingress"][0]["from"][0]["podSelector"]["matchLabels"])
    assert "Egress" in rules["policyTypes"] and "egress" not in rules


def pod_behind(url, overlay="attached"):
    [service] = [each["spec"] for each in resources(overlay, "Service") if each["metadata"]["name"] == url.hostname]
    assert url.port == service["ports"][0]["port"]
    return next(pod for pod in pods(overlay) if pod.matches(service["selector"]))


def test_a_front_end_answers_every_pods_probes_without_a_key(tmp_path):
    [front_end] = descant_pods("attached")
    kinds = "startupProbe", "readinessProbe", "livenessProbe"
    every_pod = [pod for overlay in OVERLAYS for pod in descant_pods(overlay)]
    paths = {pod.container[kind]["httpGet"]["path"] for pod in every_pod for kind in kinds}
    paths |= {pod.template["metadata"]["annotations"]["prometheus.io/path"] for pod in every_pod}
    with ScriptedEngine(api_key=SECRET) as engine:
        on_loopback = "--host=127.0.0.1", f"--store=sqlite:///{tmp_path}/store", *servers.attach_flags(engine)
        with servers.started(*front_end.flags_of("descant"), *on_loopback, env=front_end.environment) as server:
            server.wait_until_up()
            assert {path: server.status(path) for path in paths} == dict.fromkeys(
                ["/health", "/ready", "/metrics"], 200
            )
            assert server.status("/v1/models") == 401
