"""The DaemonSet, as far as it can be checked with no cluster."""

import copy
import http.client
import re
from pathlib import Path

import pytest
import tomllib
import yaml
from kubernetes_validate import ValidationError, validate
from kubernetes_validate.utils import all_versions
from nvml_sim import Simulator, wait_until

ROOT = Path(__file__).parents[3]
NAMESPACE, DAEMON_SET = yaml.safe_load_all(
    (ROOT / "packaging/kubernetes/daemonset.yaml").read_text()
)
POD = DAEMON_SET["spec"]["template"]["spec"]
(RECORDER,) = POD["containers"]
ENV = {variable["name"]: variable for variable in RECORDER["env"]}


@pytest.mark.parametrize("version", all_versions())
def test_it_fits_the_schema_and_a_misspelling_would_not(version):
    validate(NAMESPACE, version, strict=True)
    validate(DAEMON_SET, version, strict=True)
    misspelt = copy.deepcopy(DAEMON_SET)
    misspelt["spec"]["template"]["spec"]["hostPid"] = True
    with pytest.raises(ValidationError):
        validate(misspelt, version, strict=True)


@pytest.mark.parametrize("version", all_versions())
def test_the_reservations_patch_fits_the_schema_and_mounts_what_is_read(version):
    patch = yaml.safe_load((ROOT / "packaging/kubernetes/reservations-patch.yaml").read_text())
    pod = patch["spec"]["template"]["spec"]
    patch["spec"]["selector"] = DAEMON_SET["spec"]["selector"]
    validate(DAEMON_SET | patch, version, strict=True)
    (recorder,) = pod["containers"]
    assert recorder["name"] == RECORDER["name"]
    mounts = {it["name"]: it["mountPath"] for it in recorder["volumeMounts"] if it["readOnly"]}
    assert mounts.keys() == {volume["name"] for volume in pod["volumes"]}
    assert f"{recorder['env'][0]['value']}/device-plugins" in mounts.values()


def patched(original, patch):
    """As kubectl merges: null deletes a key, and the items of a list are matched by name."""
    if isinstance(patch, dict):
        original = original or {}
        merged = original | {key: patched(original.get(key), it) for key, it in patch.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if isinstance(patch, list) and original and "name" in original[0]:
        by_name = [{item["name"]: item for item in items} for items in (original, patch)]
        return list(patched(*by_name).values())
    return patch


def with_dra():
    directory = ROOT / "packaging/kubernetes"
    namespace, template = yaml.safe_load_all((directory / "dra-claim.yaml").read_text())
    patch = yaml.safe_load((directory / "dra-patch.yaml").read_text())
    return namespace, template, patched(DAEMON_SET, patch)


DRA_VERSIONS = [it for it in all_versions() if tuple(map(int, it.split(".")[:2])) >= (1, 34)]


def test_the_dra_files_fit_the_schemas():
    assert DRA_VERSIONS
    for version in DRA_VERSIONS:
        for document in with_dra():
            validate(document, version, strict=True)


def test_with_the_dra_patch_it_fits_a_dra_node_and_takes_no_gpu_from_jobs():
    namespace, template, daemon_set = with_dra()
    pod = daemon_set["spec"]["template"]["spec"]
    # All that the GPU Operator sets on such a node.
    parts = ["driver", "dra-driver", "dra-validator", "dcgm-dra", "dcgm-exporter-dra"]
    labels = {f"nvidia.com/gpu.deploy.{part}": "true" for part in parts}
    assert not POD["nodeSelector"].items() <= labels.items()
    assert pod["nodeSelector"] and pod["nodeSelector"].items() <= labels.items()
    assert "runtimeClassName" not in pod

    (recorder,), (claim,) = pod["containers"], pod["resourceClaims"]
    assert recorder["resources"] == RECORDER["resources"] | {"claims": [{"name": claim["name"]}]}
    assert claim["resourceClaimTemplateName"] == template["metadata"]["name"]
    assert template["metadata"]["namespace"] == daemon_set["metadata"]["namespace"]
    (request,) = template["spec"]["spec"]["devices"]["requests"]
    wanted = {"deviceClassName": "gpu.nvidia.com", "allocationMode": "All", "adminAccess": True}
    assert request["exactly"] == wanted
    # Applying the namespace again would remove any label that it left out.
    admin = {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
    assert namespace == patched(NAMESPACE, admin)


def test_it_sees_every_gpu_and_process_but_claims_no_gpu():
    assert POD["hostPID"] and ENV["NVIDIA_VISIBLE_DEVICES"]["value"] == "all"
    annotations = DAEMON_SET["spec"]["template"]["metadata"]["annotations"]
    assert annotations[f"nvidia.cdi.k8s.io/container.{RECORDER['name']}"].endswith("/gpu=all")
    for container in POD["initContainers"] + POD["containers"]:
        assert "nvidia" not in str(container.get("resources"))


def test_it_agrees_with_the_image():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert {it["image"] for it in POD["initContainers"] + [RECORDER]} == {f"gpulogd:{version}"}
    dockerfile, user = (ROOT / "Dockerfile").read_text(), RECORDER["securityContext"]
    assert f"USER {user['runAsUser']}:{user['runAsGroup']}\n" in dockerfile
    assert f"VOLUME {RECORDER['volumeMounts'][0]['mountPath']}\n" in dockerfile
    assert ENV["GPULOGD_LISTEN"]["value"].endswith(f":{RECORDER['ports'][0]['containerPort']}")


def test_its_arguments_record_under_the_nodes_name_and_pass_its_probe(tmp_path):
    assert ENV["NODE_NAME"]["valueFrom"] == {"fieldRef": {"fieldPath": "spec.nodeName"}}
    node = "gpu-pool-7.zone-a.cluster.test"
    arguments = [argument.replace("$(NODE_NAME)", node) for argument in RECORDER["args"]]
    machine = Simulator(tmp_path, {"driver": "unloaded", "gpus": [{}]})
    machine.env |= {name: it["value"] for name, it in ENV.items() if "value" in it}

    def announced():
        return re.search(r"127\.0\.0\.1:\d+", (tmp_path / "stderr").read_text())

    def probe():
        connection = http.client.HTTPConnection(announced()[0], timeout=60)
        connection.request("GET", RECORDER["readinessProbe"]["httpGet"]["path"])
        return connection.getresponse().status

    # The flag beats the pod's variable, and keeps the test on loopback.
    with machine.run(machine.recorder(*arguments, "--listen=0")):
        wait_until("the server", announced)
        assert probe() == 503
        machine.write({"gpus": [{}]})
        wait_until("readiness", lambda: probe() == 200)
        wait_until("the node's file", lambda: list(machine.logs.glob(f"gpus-{node}-*.csv")))
