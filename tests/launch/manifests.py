"""The Kubernetes overlays, built, and their pods as the kubelet would start them."""

import functools
import json
import re
import subprocess
from dataclasses import dataclass

import yaml

from tests.support.pages import ROOT
from tests.support.programs import program

KUBERNETES = ROOT / "launch/kubernetes"
OVERLAYS = sorted(folder.name for folder in (KUBERNETES / "overlays").iterdir())
_STAGES = re.split(r"^(?=FROM )", (ROOT / "launch/Dockerfile").read_text(), flags=re.MULTILINE)[1:]
STAGES = {re.match(r"FROM \S+ AS (\w+)", stage)[1]: stage for stage in _STAGES}
SECRET = "0123456789abcdef" * 4


def instructions(name, stage):
    """What follows each of the Dockerfile's instructions of this name, in one stage."""
    return re.findall(rf"^{name} (.*)", STAGES[stage], re.MULTILINE)


@functools.cache
def build(folder):
    built = subprocess.run([program("kustomize"), "build", folder], capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
    return list(yaml.safe_load_all(built.stdout))


def resources(overlay, kind=None):
    return [each for each in build(KUBERNETES / "overlays" / overlay) if kind in (None, each["kind"])]


@dataclass
class Pod:
    template: dict
    claims: list
    rank: int = 0
    group_size: int = 1
    group_name: str = ""

    def __post_init__(self):
        self.spec = self.template["spec"]
        [self.container] = self.spec["containers"]
        self.stage = "slim" if "descant-slim" in self.container["image"] else "full"
        self.ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        self.gpus = self.container["resources"].get("limits", {}).get("nvidia.com/gpu", 0)
        self.labels = dict(self.template["metadata"]["labels"])
        self.environment = {each["name"]: each.get("value", SECRET) for each in self._required_variables()}
        if self.group_size > 1:  # What the LeaderWorkerSet controller adds.
            self.labels["leaderworkerset.sigs.k8s.io/worker-index"] = str(self.rank)
            self.labels["leaderworkerset.sigs.k8s.io/name"] = self.group_name
            self.environment |= {
                "LWS_GROUP_SIZE": str(self.group_size),
                "LWS_WORKER_INDEX": str(self.rank),
                "LWS_LEADER_ADDRESS": "leader",
            }

    def _required_variables(self):
        variables = self.container["env"]
        return [each for each in variables if "value" in each or not each["valueFrom"]["secretKeyRef"].get("optional")]

    def flags_of(self, program_name):
        """None if the pod runs another program."""
        if not self.container["image"].rpartition("/")[2].startswith("descant"):
            return None
        entrypoint = json.loads(instructions("ENTRYPOINT", self.stage)[0])
        words = [*self.container.get("command", entrypoint), *self.container["args"]]
        words = [re.sub(r"\$\((\w+)\)", lambda reference: self.environment[reference[1]], word) for word in words]
        return words[words.index(program_name) + 1 :] if program_name in words else None

    def matches(self, labels):
        return labels.items() <= self.labels.items()


def pods_in(built):
    for resource in built:
        spec = resource["spec"]
        if group := spec.get("leaderWorkerTemplate"):
            for rank in range(group["size"]):
                name = resource["metadata"]["name"]
                yield Pod(group["workerTemplate"], group["volumeClaimTemplates"], rank, group["size"], name)
        elif "template" in spec:
            yield Pod(spec["template"], spec.get("volumeClaimTemplates", []))


def pods(overlay):
    return list(pods_in(resources(overlay)))


def policies_of(pod, overlay):
    """The specs of the NetworkPolicies that apply to it."""
    specs = (policy["spec"] for policy in resources(overlay, "NetworkPolicy"))
    return [spec for spec in specs if pod.matches(spec["podSelector"]["matchLabels"])]


def serving_pods(overlay):
    """Those that run Descant or SGLang."""
    return [pod for pod in pods(overlay) if pod.flags_of("descant") or pod.flags_of("sglang.launch_server")]
