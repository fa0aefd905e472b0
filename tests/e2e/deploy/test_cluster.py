"""The manifests, on a real API server and controller manager. With no node, pods stay pending."""

import json
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from tests.support.deploy import DEPLOY, TOKEN, render_kustomization, run_program, start_process
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port
from tests.support.waiting import wait_until


@pytest.fixture
def kubectl(tmp_path):
    store, peers, api = (f"{HOST}:{find_free_port()}" for _ in range(3))
    key, tokens, config = (tmp_path / name for name in ("accounts.key", "tokens.csv", "kubeconfig"))
    run_program("openssl", "genrsa", "-out", key, "2048")
    tokens.write_text(f"{TOKEN},admin,admin,system:masters\n")
    cluster = {"server": f"https://{api}", "certificate-authority": str(tmp_path / "apiserver.crt")}
    context = {"cluster": "test", "user": "test", "namespace": "streamseg"}
    parts = {"cluster": cluster, "user": {"token": TOKEN}, "context": context}
    lists = {f"{kind}s": [{"name": "test", kind: part}] for kind, part in parts.items()}
    config.write_text(
        yaml.safe_dump({"apiVersion": "v1", "kind": "Config", "current-context": "test"} | lists)
    )
    client = [f"--kubeconfig={config}", f"--cache-dir={tmp_path / 'cache'}"]

    with ExitStack() as stack:

        def start_server(program, options):
            command = [require_program(program), *(f"--{name}={value}" for name, value in options.items())]
            stack.enter_context(start_process(command, tmp_path / f"{program}.log", cwd=tmp_path))

        def is_ready():
            probe = [require_program("kubectl"), *client, "get", "--raw=/readyz"]
            return subprocess.run(probe, capture_output=True, timeout=30).returncode == 0

        start_server(
            "etcd",
            dict.fromkeys(("listen-client-urls", "advertise-client-urls"), f"http://{store}")
            | dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), f"http://{peers}")
            | {"initial-cluster": f"default=http://{peers}"},
        )
        start_server(
            "kube-apiserver",
            {
                "etcd-servers": f"http://{store}",
                "bind-address": HOST,
                "advertise-address": HOST,
                "secure-port": api.partition(":")[2],
                "endpoint-reconciler-type": "none",
                "cert-dir": tmp_path,
                "token-auth-file": tokens,
                "authorization-mode": "RBAC",
                "service-account-issuer": f"https://{api}",
                "service-account-key-file": key,
                "service-account-signing-key-file": key,
            },
        )
        wait_until(is_ready)
        controllers = "statefulset,job,serviceaccount"
        start_server(
            "kube-controller-manager",
            {"kubeconfig": config, "controllers": controllers, "secure-port": 0, "leader-elect": "false"},
        )
        yield lambda *arguments, **keywords: run_program("kubectl", *client, *arguments, **keywords)


def test_the_controller_makes_a_restricted_pod_and_a_volume_for_each_worker(kubectl, tmp_path):
    def get_resources_by_name(kind):
        items = json.loads(kubectl("get", kind, "--output=json"))["items"]
        return {item["metadata"]["name"]: item for item in items}

    def apply_manifests(worker_count):
        render_kustomization(tmp_path / str(worker_count), worker_count)
        kubectl("apply", "--server-side", "--warnings-as-errors", "--kustomize", tmp_path / str(worker_count))
        return wait_until(lambda: len(pods := get_resources_by_name("pods")) == worker_count and pods)

    def get_worker_count(pod):
        return {variable["name"]: variable.get("value") for variable in pod["spec"]["containers"][0]["env"]}[
            "WORKERS"
        ]

    pods, service = apply_manifests(2), get_resources_by_name("services")["streamseg"]["spec"]
    assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
    for worker in (0, 1):
        pod = pods[f"streamseg-{worker}"]
        labels, spec = pod["metadata"]["labels"], pod["spec"]
        assert (labels["apps.kubernetes.io/pod-index"], get_worker_count(pod)) == (str(worker), "2")
        assert service["selector"].items() <= labels.items()
        assert (spec["subdomain"], spec["enableServiceLinks"]) == ("streamseg", False)
        ports = {(port["name"], port["containerPort"]) for port in spec["containers"][0]["ports"]}
        assert ports == {(port["targetPort"], port["port"]) for port in service["ports"]}
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        assert volumes["state"]["persistentVolumeClaim"]["claimName"] == f"state-streamseg-{worker}"
        assert volumes["secrets"]["secret"]["secretName"] in get_resources_by_name("secrets")
        assert volumes["config"]["configMap"]["name"] in get_resources_by_name("configmaps")

    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        kubectl("run", "unconfined", "--image=streamseg", "--dry-run=server")

    assert get_worker_count(apply_manifests(3)["streamseg-2"]) == "3"
    assert apply_manifests(1).keys() == {"streamseg-0"}
    assert get_resources_by_name("persistentvolumeclaims").keys() == {
        f"state-streamseg-{worker}" for worker in range(3)
    }

    def list_index_pods():
        pods = get_resources_by_name("pods")
        return [pod for name, pod in pods.items() if name.startswith("streamseg-index-")]

    kubectl("apply", "--server-side", "--warnings-as-errors", "--kustomize", DEPLOY / "kubernetes-index")
    index_pods = wait_until(lambda: len(pods := list_index_pods()) == 4 and pods)
    annotation = "batch.kubernetes.io/job-completion-index"
    shards = {f"{pod['metadata']['annotations'][annotation]}/{get_worker_count(pod)}" for pod in index_pods}
    assert shards == {"0/4", "1/4", "2/4", "3/4"}
    assert not any(service["selector"].items() <= pod["metadata"]["labels"].items() for pod in index_pods)
