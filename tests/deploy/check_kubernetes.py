"""The chart under a real control plane. With no kubelet, the test runs the pods' commands."""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from harness import DEPLOY, assert_complete, attempt, fetch, gemmctl, run, running, wait_for

CHART = DEPLOY / "helm/gemmd"
SHAPES = [f"{m}x64x64" for m in range(1, 8)]
VALUES = {
    "dataClaim": "models",
    "daemon": {"imports": ["/data/$(HOME): #1/cache.jsonl"], "flags": ["--device=cpu"]},
    "pretune": {
        "arguments": [*SHAPES, "--problem-budget", "0.1"],
        "shards": 3,
        "device": "cpu",
        "folder": "/data/$(HOME): #1",
    },
}


@pytest.fixture(scope="module")
def _control_plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    folder = tmp_path_factory.mktemp("kubernetes")
    token, key, config = secrets.token_hex(), folder / "accounts.key", folder / "config"
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", key, "2048")
    store = "http://127.0.0.1:2379"
    etcd = [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += ["--listen-peer-urls=http://127.0.0.1:2380", f"--data-dir={folder}/etcd"]
    server = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--etcd-servers={store}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=gemmd",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    manager = [f"--kubeconfig={config}", "--secure-port=0", "--leader-elect=false"]
    manager += ["--controllers=daemonset,job,serviceaccount"]
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("KUBECONFIG", str(config))
        stack.enter_context(running(folder / "etcd.log", "etcd", *etcd))
        stack.enter_context(running(folder / "server.log", "kube-apiserver", *server))
        wait_for("a certificate", (folder / "apiserver.crt").exists)
        trust = f"--certificate-authority={folder}/apiserver.crt"
        run("kubectl", "config", "set-cluster", "it", "--server=https://127.0.0.1:6443", trust)
        run("kubectl", "config", "set-credentials", "admin", f"--token={token}")
        run("kubectl", "config", "set-context", "it", "--cluster=it", "--user=admin")
        run("kubectl", "config", "use-context", "it")
        wait_for("the server", lambda: attempt("kubectl", "get", "--raw=/readyz").stdout == "ok")
        stack.enter_context(running(folder / "manager.log", "kube-controller-manager", *manager))
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "gpu-node"}}
        run("kubectl", "create", "--filename=-", input=json.dumps(node))
        run("kubectl", "taint", "node", "gpu-node", "node.kubernetes.io/not-ready-")
        yield


def install(values: dict[str, Any]) -> None:
    run("helm", "upgrade", "--install", "fleet", CHART, "--values=-", input=json.dumps(values))


def pods(component: str, count: int) -> list[Any]:
    def listed() -> list[Any]:
        selector = f"--selector=app.kubernetes.io/component={component}"
        items = json.loads(run("kubectl", "get", "pods", selector, "--output=json"))["items"]
        return items if len(items) == count else []

    return wait_for(f"{count} pods of the {component}", listed)


def local_command(pod: Any, folder: Path) -> list[str]:
    """What a kubelet would run, with each volume in the folder, and listening on loopback."""
    (container,) = pod["spec"]["containers"]
    variables = {"HOME": "/expanded"}
    for variable in container["env"]:
        path = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        field = path and re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path)
        variables[variable["name"]] = (
            pod["metadata"][field[1]][field[2]] if field else variable["value"]
        )
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    words = []
    for word in container["command"] + container["args"]:
        word = re.sub(r"\$\$|\$\((\w+)\)", lambda it: variables[it[1]] if it[1] else "$", word)
        word = re.sub("|".join(mounts), lambda it: f"{folder}/{mounts[it[0]]}", word)
        words.append(word.replace("0.0.0.0", "127.0.0.1"))
    return words


def test_helm_lints_the_chart() -> None:
    run("helm", "lint", "--strict", CHART, "--values=-", input=json.dumps(VALUES))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("pretune.arguments={8x8x8}", "needs dataClaim"),
        ("daemon.imports={/data/a}", "needs dataClaim"),
        ("pretune.shards=0", "shards"),
        ("pretune.shard=2", "shard"),
        ("pretune.folder=/tmp/lost", "folder"),
        ("daemon.socketFolder=/run", "socketFolder"),
    ],
)
def test_bad_values_are_refused_by_name(setting: str, cause: str) -> None:
    done = attempt("helm", "template", CHART, "--set", setting)
    assert done.returncode != 0
    assert cause in done.stderr


@pytest.mark.usefixtures("_control_plane")
@pytest.mark.parametrize("release", ["gemmd", "a" * 53])
@pytest.mark.parametrize(
    "settings",
    [
        "",
        "dataClaim=models,pretune.arguments={8x8x8},daemon.imports={/data/a},user=1000660000,"
        "daemon.hostNamespaces=true,runtimeClassName=nvidia,image.pullSecrets={key},"
        "nodeSelector.pool=gpu",
    ],
    ids=["defaults", "everything"],
)
def test_the_server_accepts_every_field(release: str, settings: str) -> None:
    rendered = run("helm", "template", release, CHART, "--set", settings)
    strictly = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    created = run("kubectl", "create", *strictly, "--filename=-", input=rendered)
    assert re.findall(r"^\w+", created, re.M) == ["daemonset", "job"][: 2 if settings else 1]


@pytest.mark.usefixtures("_control_plane")
def test_the_jobs_pods_tune_a_cache_that_the_daemons_pod_serves(tmp_path_factory: Any) -> None:
    folder = tmp_path_factory.mktemp("node")
    install(VALUES)
    for pod in pods("pretune", 3):
        run(*local_command(pod, folder))
    assert_complete(folder / "data/$(HOME): #1/cache.jsonl", SHAPES)

    (pod,) = pods("daemon", 1)
    (container,) = pod["spec"]["containers"]
    with running(folder / "log", *local_command(pod, folder)):
        for probe in ("livenessProbe", "readinessProbe"):
            port, path = container["ports"][0]["containerPort"], container[probe]["httpGet"]["path"]
            wait_for(probe, lambda url=f"http://127.0.0.1:{port}{path}": fetch(url) is not None)
        assert gemmctl(f"unix:{folder}/socket/gemmd.sock", "query", SHAPES[0])["match"] == "exact"

    install(VALUES | {"user": 2000})
    users = "--output=jsonpath={.items[*].spec.template.spec.securityContext.runAsUser}"
    assert run("kubectl", "get", "jobs", users) == "2000"
