"""The component's own configuration in a real nginx, in front of two replicas."""

import contextlib
import getpass
import grp
import os
import shutil
import socket
import socketserver
import struct
import subprocess
import threading

import kubernetes_validate
import pytest
import yaml

from tests.launch.manifests import KUBERNETES, build
from tests.support import servers, wire
from tests.support.harmony import final
from tests.support.programs import conda_prefix
from tests.support.scripted_engine import ScriptedEngine
from tests.support.servers import eventually

pytestmark = pytest.mark.slow
COMPONENT = "components/session-affinity"
PODS = ["127.0.0.2", "127.0.0.3"]


SRV, IPV4 = 33, 1


class HeadlessService(socketserver.BaseRequestHandler):
    """DNS as a cluster has it: an SRV record for each pod, whose name `N.test` has that pod's address."""

    def handle(self):
        query, connection = self.request
        question = query[12:]
        kind = int.from_bytes(question[-4:-2])
        records = []
        if kind == SRV:
            records = [struct.pack("!3H", 0, 1, self.server.pod_port) + b"\1%d\4test\0" % n for n in range(len(PODS))]
        elif kind == IPV4:
            records = [socket.inet_aton(PODS[int(question[1:2])])]
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        # Each answer points back to the name in the question, and holds for a minute.
        answers = [struct.pack("!3HIH", 0xC00C, kind, 1, 60, len(record)) + record for record in records]
        connection.sendto(header + question + b"".join(answers), self.client_address)


@contextlib.contextmanager
def nginx(folder, pod_port):
    with socketserver.UDPServer(("127.0.0.1", 0), HeadlessService) as dns:
        dns.pod_port = pod_port
        threading.Thread(target=dns.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{servers.free_port()}"
        site = (KUBERNETES / COMPONENT / "default.conf.template").read_text()
        variables = {"NGINX_LOCAL_RESOLVERS": f"127.0.0.1:{dns.server_address[1]}", "LISTEN_ON": address}
        for name, value in (variables | {"DESCANT_PODS": "pods.test"}).items():
            site = site.replace(f"${{{name}}}", value)
        paths = " ".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        account = f"{getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name}"
        main = f"user {account}; daemon off; error_log stderr; pid nginx.pid; events {{}}"
        (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths}\n{site} }}")
        program = next(conda_prefix("nginx").glob("sbin/nginx"))
        with subprocess.Popen([program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"]) as process:
            try:
                yield servers.Server(f"http://{address}", process, folder, servers.client(f"http://{address}"))
            finally:
                process.terminate()
                dns.shutdown()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Each replica serves the model under its own address, so a reply says which one made it."""
    port = servers.free_port()
    with ScriptedEngine() as engine, contextlib.ExitStack() as running:
        for pod in PODS:
            flags = *servers.attach_flags(engine), "--served-model-name", pod, "--host", pod
            running.enter_context(servers.started(*flags, host=pod, port=port)).wait_until_up()
        proxy = running.enter_context(nginx(tmp_path_factory.mktemp("nginx"), port))
        eventually(lambda: proxy.status("/ready") == 200)
        eventually(lambda: {pod_for(proxy.http, {}) for _ in range(20)} == set(PODS))  # Each name is resolved apart.
        yield engine, proxy.http


def pod_for(http, headers):
    return http.get("/v1/models", headers=headers).json()["data"][0]["id"]


@pytest.mark.parametrize("header", ["session-id", "session_id", "X-Claude-Code-Session-Id", "x-session-affinity"])
def test_a_session_stays_on_one_pod_and_sessions_are_spread(cluster, header):
    _, http = cluster
    pods = [{pod_for(http, {header: f"session-{number}"}) for _ in range(3)} for number in range(40)]
    assert all(len(each) == 1 for each in pods)
    assert set.union(*pods) == set(PODS)


def test_a_stream_comes_through_as_it_is_made(cluster):
    engine, http = cluster
    play = engine.stage(final("word " * 50), hold_after=9)
    body = {"messages": [{"role": "user", "content": play.marker}], "stream": True, "padding": "x" * (2 << 20)}
    with http.stream("POST", wire.CHAT, json=body) as reply:
        assert any("word" in line for line in reply.iter_lines())
    eventually(lambda: play.aborts)


@pytest.mark.parametrize("overlay", ["gpt-oss-20b", "attached"])
def test_it_adds_to_an_overlay_and_finds_the_same_pods(overlay, tmp_path):
    shutil.copytree(KUBERNETES, tmp_path / "kubernetes")
    mine = tmp_path / "kubernetes/mine"
    mine.mkdir()
    kustomization = {"resources": [f"../overlays/{overlay}"], "components": [f"../{COMPONENT}"]}
    (mine / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    built = build(mine)
    selectors = {each["metadata"]["name"]: each["spec"]["selector"] for each in built if each["kind"] == "Service"}
    assert selectors["descant-pods"] == selectors["descant"]
    added = [each for each in built if each["metadata"]["name"].startswith(("descant-sessions", "descant-pods"))]
    assert [kubernetes_validate.validate(each, "1.27", strict=True) for each in added] == ["1.27"] * 4
