"""The news site: a testbed of Python, Node and the JVM, behind nginx."""

import json
import os
import shlex
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import host
import pods
import shop

NAMESPACE = "news"
TESTBED = Path(__file__).absolute().parents[2] / "crates/testbed"
# `crates/testbed/news/install` puts the programs here, and the pods mount them.
INSTALLED = os.environ.get("TESTBED_NEWS", "")
SERVICES = ("web", "articles", "comments", "search")
# Each is a path's weight. Nothing in tailfit was tuned on the second.
MIXES = {
    "daytime": {"/": 25, "/articles/7": 55, "/search?q=budget": 20},
    "evening": {"/": 15, "/articles/7": 35, "/search?q=budget": 35, "/digest": 15},
}
# Long enough for the SDKs to send their spans, and for Prometheus to scrape the counts.
SETTLE_S = 12
INSTRUMENTED = "python3 /app/python/bin/opentelemetry-instrument python3 -m"
ADDRESSES = "s/WEB/$WEB_SERVICE_HOST/; s/COLLECTOR/$COLLECTOR_SERVICE_HOST/"
COMMANDS = {
    "collector": "python3 collector.py",
    "redis": "redis-server --save '' --protected-mode no",
    "ingress": f"""sh -c 'sed "{ADDRESSES}" nginx.conf > /tmp/conf; exec nginx -e stderr -c /tmp/conf'""",  # noqa: E501
    "web": f"{INSTRUMENTED} gunicorn --bind :8080 --workers {{workers}} web:app",
    "articles": f"{INSTRUMENTED} uvicorn --host 0.0.0.0 --port 8080 --no-access-log articles:app",
    "comments": "node comments.js",
    "search": "java -Dsun.net.httpserver.nodelay=true -Xmx192m Search",
}
ENVIRONMENT = {
    "OTEL_EXPORTER_OTLP_ENDPOINT": "http://$(COLLECTOR_SERVICE_HOST):8080",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "OTEL_RESOURCE_ATTRIBUTES": f"k8s.pod.name=$(POD),k8s.namespace.name={NAMESPACE}",
    "OTEL_METRICS_EXPORTER": "none",
    "OTEL_LOGS_EXPORTER": "none",
    # The detectors of clouds would call metadata addresses.
    "OTEL_NODE_RESOURCE_DETECTORS": "env,process",
    "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "otel,process",
    "OTEL_PYTHON_EXCLUDED_URLS": "healthz",
}


@dataclass(frozen=True)
class Size:
    """One service's pods. `limit` is `None` for pods that may burst."""

    replicas: int
    request: float
    limit: float | None


@dataclass(frozen=True)
class Site:
    """gunicorn's workers, and the pods of each service."""

    workers: int
    sizes: dict[str, Size]

    def sized(self, **sizes: Size) -> "Site":
        return replace(self, sizes=self.sizes | sizes)


def guessed(workers: int) -> Site:
    """Sizes as people guess them."""
    requests = {"web": 0.5, "articles": 0.3, "comments": 0.25, "search": 0.3}
    return Site(workers, {name: Size(1, cpu, 1.0) for name, cpu in requests.items()})


def kubectl(*arguments: object) -> str:
    return pods.kubectl(*arguments, namespace=NAMESPACE)


def cpu_resources(size: Size) -> Any:
    amounts = {"requests": size.request, "limits": size.limit}
    return {key: {"cpu": f"{round(1000 * cpu)}m"} for key, cpu in amounts.items() if cpu}


def deployment(name: str, site: Site) -> Any:
    size = site.sizes.get(name, Size(1, 0.03, None))
    resources = cpu_resources(size)
    resources["requests"]["memory"] = "128Mi"
    command = shlex.split(COMMANDS[name].format(workers=site.workers))
    container = host.container("app", command, ENVIRONMENT | {"OTEL_SERVICE_NAME": name})
    # It must come before the variable that refers to it.
    own_name = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    container["env"].insert(0, own_name)
    container["resources"] = resources
    container["readinessProbe"] = {"tcpSocket": {"port": port(name)}, "periodSeconds": 2}
    if name in SERVICES:
        probe = {"httpGet": {"path": "/healthz", "port": 8080}, "timeoutSeconds": 3}
        container["readinessProbe"] = probe | {"periodSeconds": 2, "failureThreshold": 10}
        container["livenessProbe"] = probe | {"initialDelaySeconds": 30}
        container["lifecycle"] = {"preStop": {"sleep": {"seconds": 3}}}
    volumes = host.volumes(INSTALLED)
    labels = {"app": name} | ({"scraped": "true"} if name == "collector" else {})
    pod = {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 10}
    spec = {"replicas": size.replicas, "selector": {"matchLabels": {"app": name}}}
    template = {"metadata": {"labels": labels}, "spec": pod}
    return resource("apps/v1", "Deployment", name, spec | {"template": template})


def port(name: str) -> int:
    return 6379 if name == "redis" else 8080


def service(name: str) -> Any:
    ports = [{"name": "main", "port": port(name)}]
    ports += [{"name": "syslog", "port": 5140, "protocol": "UDP"}] * (name == "collector")
    return resource("v1", "Service", name, {"selector": {"app": name}, "ports": ports})


def resource(version: str, kind: str, name: str, spec: Any) -> Any:
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def manifests(site: Site) -> str:
    items = [deployment(name, site) for name in (*SERVICES, "redis")]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def bring_up(site: Site) -> None:
    """Uses the shop's Prometheus, in a copy for this namespace. The node has no room for both."""
    if not INSTALLED:
        raise SystemExit("set TESTBED_NEWS to the folder that crates/testbed/news/install filled")
    shop.run("kubectl", "--namespace=shop", "scale", "deployments", "--all", "--replicas=0")
    listed = kubectl_json("create", "--dry-run=client", "--filename", TESTBED / "monitoring.yaml")
    renamed = listed.replace('"shop"', f'"{NAMESPACE}"').replace('"tailfit-testbed"\n', '"news"\n')
    objects = [it for it in pods.documents(renamed) if it["metadata"]["name"] != "jaeger"]
    for it in (it for it in objects if it["kind"] == "Deployment"):
        local = {"image": "local.test/prometheus:local", "command": ["prometheus"]}
        it["spec"]["template"]["spec"]["containers"][0] |= local
    # The collector stands in for Jaeger, which a scan finds by this name and port.
    query = {"selector": {"app": "collector"}, "ports": [{"port": 16686, "targetPort": 8080}]}
    pods.apply([*objects, *map(service, COMMANDS), resource("v1", "Service", "jaeger", query)])
    pods.apply([deployment(name, site) for name in ("collector", "redis", "ingress")])
    kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=120s")
    deploy(site)


@contextmanager
def brought_up(workers: int = 4) -> Iterator[None]:
    try:
        bring_up(guessed(workers))
        yield
    finally:
        take_down()


def kubectl_json(*arguments: object) -> str:
    return shop.run("kubectl", *arguments, "--output=json")


def take_down() -> None:
    shop.run("kubectl", "delete", "namespace", NAMESPACE, "--ignore-not-found")
    shop.run("kubectl", "--namespace=shop", "scale", "deployments", "--all", "--replicas=1")
    pods.kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=120s")
    url.cache_clear()


def deploy(site: Site) -> None:
    """Starts new pods wherever the template changes, and undoes any resize of the others."""
    pods.apply([deployment(name, site) for name in SERVICES])
    settle()
    resize(site.sizes)


def running(name: str) -> list[Any]:
    listed = pods.get("pods", f"--selector=app={name}", namespace=NAMESPACE)["items"]
    return [it for it in listed if "deletionTimestamp" not in it["metadata"]]


def youngest_age() -> float:
    """In seconds."""
    times = [pod["metadata"]["creationTimestamp"] for name in SERVICES for pod in running(name)]
    return time.time() - datetime.fromisoformat(max(times)).timestamp()


def wait_for_rollouts() -> None:
    for name in SERVICES:
        kubectl("rollout", "status", f"deployment/{name}", "--timeout=180s")


def settle() -> None:
    wait_for_rollouts()
    # A Service leads to a pod only some time after that is ready.
    trial = load_command("evening", [5], 1, 0)
    pods.wait(lambda: shop.run(*trial, statuses=(0, 1)), "the site answers")


def ask_resize(sizes: dict[str, Size]) -> None:
    """In place, so that the pods stay warm. It cannot add or remove a limit."""
    for name, size in sizes.items():
        container = {"name": "app", "resources": cpu_resources(size)}
        patch = json.dumps({"spec": {"containers": [container]}})
        for pod in running(name):
            kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=resize", "-p", patch)


def resize(sizes: dict[str, Size]) -> None:
    """The same, and waits until the kubelet has done it."""
    wanted = {name: cpu_resources(size) for name, size in sizes.items()}
    ask_resize(sizes)

    def is_applied() -> bool:
        return all(
            pods.cores(pod["status"]["containerStatuses"][0]["resources"][key]["cpu"])
            == pods.cores(amount["cpu"])
            for name, resources in wanted.items()
            for pod in running(name)
            for key, amount in resources.items()
        )

    pods.wait(is_applied, "the pods have their new sizes")


@cache
def url(name: str) -> str:
    address = kubectl("get", "service", name, "--output=jsonpath={.spec.clusterIP}")
    return f"http://{address}:{9090 if name == 'prometheus' else 8080}"


def load_command(mix: str, rates: list[int], seconds: int, seed: int, *flags: str) -> list[str]:
    paths = [f"--request={weight}:{path}" for path, weight in MIXES[mix].items()]
    steps = [f"--rps={','.join(map(str, rates))}", f"--seconds={seconds}", f"--seed={seed}"]
    return ["tailfit-testbed", "load", url("ingress"), *paths, *steps, *flags]


def load(mix: str, rates: list[int], seconds: int, seed: int, warm_up: int = 0) -> list[Any]:
    lines = shop.run(*load_command(mix, rates, seconds, seed, f"--warm-up={warm_up}"))
    return [json.loads(line) for line in lines.splitlines()]


def start_load(mix: str, rate: int, seconds: int, seed: int) -> subprocess.Popen[str]:
    command = load_command(mix, [rate], seconds, seed, "--each-request")
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def save_inputs(folder: Path, site: Site, since: str, until: str, share: float = 0.4) -> Any:
    """Saves the traces and metrics of that time, as a user would. Returns the graph."""
    time.sleep(SETTLE_S)
    start, end = (datetime.fromisoformat(it).timestamp() for it in (since, until))
    query = f"{url('collector')}/traces?since={start}&until={end}&share={share}"
    folder.mkdir(parents=True, exist_ok=True)
    urllib.request.urlretrieve(query, folder / "spans.pb")
    (folder / "deployed.json").write_text(manifests(site))
    metrics = ["--prometheus", url("prometheus"), "--namespace", NAMESPACE]
    period = ["--since", since, "--until", until, "--save-inputs", folder / "metrics"]
    return shop.tailfit("graph", folder / "spans.pb", *metrics, *period)


def files(folder: Path) -> list[Any]:
    usage, traffic = folder / "metrics/usage.csv", folder / "metrics/traffic.json"
    return [folder / "spans.pb", "--usage", usage, "--traffic", traffic]
