"""What a cluster would refuse, or accept and then not serve."""

import re
import shutil

import kubernetes_validate
import pytest
import yaml

from runtime.telemetry.metrics import Metrics
from tests.launch.manifests import (
    KUBERNETES,
    OVERLAYS,
    build,
    instructions,
    pods,
    pods_in,
    policies_of,
    resources,
    serving_pods,
)
from tests.support import pages

pytestmark = pytest.mark.slow
each_overlay = pytest.mark.parametrize("overlay", OVERLAYS)


def built_in_kinds(resource):
    """Kubernetes has no schema for a LeaderWorkerSet, but has for the templates in it."""
    if resource["kind"] != "LeaderWorkerSet":
        return [resource]
    group = resource["spec"]["leaderWorkerTemplate"]
    claims = [{"apiVersion": "v1", "kind": "PersistentVolumeClaim"} | each for each in group["volumeClaimTemplates"]]
    return [{"apiVersion": "v1", "kind": "Pod"} | group["workerTemplate"], *claims]


@each_overlay
@pytest.mark.parametrize("version", ["1.27", "1.37"])
def test_it_fits_the_schemas(overlay, version):
    for resource in resources(overlay):
        for each in built_in_kinds(resource):
            assert kubernetes_validate.validate(each, version, strict=True) == version


def test_the_schemas_catch_a_misspelt_field():
    [stateful_set] = resources("gpt-oss-20b", "StatefulSet")
    with pytest.raises(kubernetes_validate.ValidationError, match="replcas"):
        kubernetes_validate.validate(
            stateful_set | {"spec": stateful_set["spec"] | {"replcas": 2}}, "1.37", strict=True
        )


def test_the_leader_worker_set_keeps_nothing_of_the_stateful_set_and_no_service_has_its_name():
    [group], [service] = resources("multi-node", "LeaderWorkerSet"), resources("multi-node", "Service")
    assert group["spec"].keys() == {"replicas", "leaderWorkerTemplate"}
    assert group["metadata"]["name"] != service["metadata"]["name"]


@each_overlay
def test_each_service_reaches_one_kind_of_pod_and_the_api_is_on_rank_0(overlay):
    reached = {}
    for service in resources(overlay, "Service"):
        [pod] = [pod for pod in pods(overlay) if pod.matches(service["spec"]["selector"])]
        assert all(port["port"] == pod.ports[port["targetPort"]] for port in service["spec"]["ports"])
        reached[service["metadata"]["name"]] = pod
    assert reached["descant"].rank == 0 and reached["descant"].flags_of("descant")


@each_overlay
def test_only_its_fellow_ranks_reach_more_of_a_gpu_pod_than_the_api(overlay):
    for pod in (pod for pod in pods(overlay) if pod.gpus):
        [policy] = policies_of(pod, overlay)
        for_everyone, *others = policy["ingress"]
        assert for_everyone == {"ports": [{"port": "http"}]}
        selectors = [peer["podSelector"]["matchLabels"] for rule in others for peer in rule["from"]]
        peers = [each for each in pods(overlay) if any(map(each.matches, selectors))]
        assert [peer.rank for peer in peers] == ([0, 1] if pod.group_size > 1 else [])
        assert not any("ports" in rule for rule in others)


@each_overlay
def test_each_pod_has_one_disruption_budget(overlay):
    """Kubernetes refuses to evict a pod that has two."""
    selectors = [budget["spec"]["selector"]["matchLabels"] for budget in resources(overlay, "PodDisruptionBudget")]
    assert {sum(map(pod.matches, selectors)) for pod in serving_pods(overlay)} == {1}


@each_overlay
def test_each_pod_is_scraped_by_annotation_and_by_the_pod_monitor(overlay):
    monitor = yaml.safe_load((KUBERNETES / "pod-monitor.yaml").read_text())["spec"]
    for pod in serving_pods(overlay):
        assert pod.matches(monitor["selector"]["matchLabels"])
        port = pod.ports[monitor["podMetricsEndpoints"][0]["port"]]
        assert pod.template["metadata"]["annotations"]["prometheus.io/port"] == str(port)


@each_overlay
def test_each_pod_runs_as_the_images_user_and_can_write_where_it_has_to(overlay):
    for pod in serving_pods(overlay):
        [home] = [each.removeprefix("HOME=") for each in instructions("ENV", pod.stage) if each.startswith("HOME=")]
        context = pod.spec["securityContext"]
        assert instructions("USER", pod.stage) == [f"{context['runAsUser']}:{context['fsGroup']}"]
        claims = {claim["metadata"]["name"]: "claim" for claim in pod.claims}
        volumes = claims | {volume["name"]: volume["emptyDir"].get("medium", "disk") for volume in pod.spec["volumes"]}
        mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in pod.container["volumeMounts"]}
        assert mounted == {"/tmp": "disk"} | ({home: "claim", "/dev/shm": "Memory"} if pod.gpus else {home: "disk"})


@each_overlay
def test_just_the_attached_front_ends_run_the_slim_image(overlay):
    for pod in serving_pods(overlay):
        is_attached = any(flag.startswith("--engine-url=") for flag in pod.flags_of("descant") or ())
        assert pod.stage == ("slim" if is_attached else "full")


def test_the_docs_list_the_overlays_and_the_keys_of_the_secret():
    def first_column(heading):
        return set(re.findall(r"^\| `([\w-]+)` \|", pages.section("deployment.md", heading), re.MULTILINE))

    variables = [each for overlay in OVERLAYS for pod in pods(overlay) for each in pod.container["env"]]
    assert first_column("Secrets") == {
        each["valueFrom"]["secretKeyRef"]["key"] for each in variables if "valueFrom" in each
    }
    assert first_column("Kubernetes") == set(OVERLAYS)


@pytest.mark.parametrize("overlay", ["gpt-oss-20b", "gpt-oss-120b"])
def test_the_host_tier_and_autoscaling_fit_an_overlay(overlay, tmp_path):
    mine = shutil.copytree(KUBERNETES, tmp_path / "kubernetes") / "mine"
    mine.mkdir(exist_ok=True)
    [components] = pages.code_blocks(pages.section("capacity.md", "On Kubernetes"))
    (mine / "kustomization.yaml").write_text(f"resources: [../overlays/{overlay}]\n{components}")
    built = {resource["kind"]: resource for resource in build(mine)}
    kubernetes_validate.validate(built["StatefulSet"], "1.37", strict=True)
    [pod] = pods_in([built["StatefulSet"]])
    room = pod.container["resources"]
    assert "--enable-hierarchical-cache" in pod.flags_of("descant")
    assert pod.gpus and room["limits"]["memory"] == room["requests"]["memory"]
    scaling = built["ScaledObject"]["spec"]
    assert scaling["scaleTargetRef"]["name"] == built["StatefulSet"]["metadata"]["name"]
    names = re.findall(r"descant_\w+", scaling["triggers"][0]["metadata"]["query"])
    assert names and all(f"# TYPE {name} gauge" in Metrics().exposition().decode() for name in names)


def test_the_kustomization_in_the_docs_builds(tmp_path):
    mine = shutil.copytree(KUBERNETES, tmp_path / "kubernetes") / "mine"
    mine.mkdir(exist_ok=True)
    (mine / "kustomization.yaml").write_text(pages.code_blocks(pages.section("deployment.md", "Kubernetes"))[1])
    [pod] = pods_in(build(mine))
    assert pod.container["image"] == "registry.example.com/descant:0.1.0"
    assert pod.flags_of("descant")[-2:] == ["--model-path=openai/gpt-oss-20b", "--mem-fraction-static=0.85"]
