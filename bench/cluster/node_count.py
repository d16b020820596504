"""A scan's node count, against the fewest made-up nodes that the real scheduler can fill."""

import json
import random
import time
from functools import partial
from typing import Any

import pods
import shop
from store import FOLDER, kept

# Lower seeds were in view when the rule was chosen.
SEEDS = range(6, 16)
MOST_NODES = 30
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
# No kubelet reports for these nodes.
TOLERATED = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", "made-up")


def nodes(pool: str, count: int) -> list[Any]:
    size = {"cpu": "3900m", "memory": "14Gi", "pods": "110"}
    return [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": f"{pool}-{at}",
                "labels": {"pool": pool, HOST: f"{pool}-{at}", ZONE: f"zone-{at % 3}"},
            },
            "spec": {"taints": [{"key": "made-up", "effect": "NoSchedule"}]},
            "status": {"capacity": size, "allocatable": size},
        }
        for at in range(count)
    ]


def workloads(pool: str, seed: int) -> list[Any]:
    """A DaemonSet, and Deployments that may keep apart or spread. Odd seeds fill memory first."""
    draw = random.Random(seed)

    def workload(kind: str, name: str, millicores: int, mebibytes: int, **rules: object) -> Any:
        resources = {"requests": {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}}
        spec = rules | {
            "containers": [{"name": "app", "image": "none", "resources": resources}],
            "nodeSelector": {"pool": pool},
            "tolerations": [{"key": it, "operator": "Exists"} for it in TOLERATED],
            "terminationGracePeriodSeconds": 0,
        }
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": spec}
        replicas = {"replicas": draw.randint(2, 7)} if kind == "Deployment" else {}
        own = {"selector": {"matchLabels": labels}, "template": template, **replicas}
        metadata = {"name": name, "namespace": pool}
        return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": own}

    def deployment(name: str) -> Any:
        selector = {"labelSelector": {"matchLabels": {"app": name}}}
        apart = {
            "requiredDuringSchedulingIgnoredDuringExecution": [selector | {"topologyKey": HOST}]
        }
        spread = selector | {
            "topologyKey": ZONE,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
        }
        choices: list[Any] = [
            {"affinity": {"podAntiAffinity": apart}},
            {"topologySpreadConstraints": [spread]},
        ]
        rules: Any = draw.choice([*choices, {}, {}, {}])
        millicores = draw.choice([100, 250, 500, 500, 1000])
        mebibytes = draw.choice([256, 512, 1024, 1536]) * (3 if seed % 2 else 1)
        return workload("Deployment", name, millicores, mebibytes, **rules)

    return [
        workload("DaemonSet", "agent", 200, 300),
        *(deployment(f"app-{at:02}") for at in range(14)),
    ]


def advised(seed: int) -> int:
    manifests, history = FOLDER / "nodes.json", FOLDER / "nodes.csv"
    objects = nodes("pool", MOST_NODES) + workloads("pool", seed)
    manifests.write_text(json.dumps({"kind": "List", "items": objects}))
    history.write_text("workload,time_s,cpu_cores\nagent,0,0.1\n")
    return int(
        shop.tailfit("scan", "--history", history, "--manifests", manifests)["nodes"]["needed"]
    )


def places_all(seed: int, count: int) -> bool:
    pool = f"pool-{seed}-{count}"
    daemon, *others = workloads(pool, seed)

    def settled(wanted: int) -> list[Any]:
        """The pods, once each has a node or has been refused one."""
        found = pods.get("pods", namespace=pool)["items"]
        return found if sum("conditions" in it["status"] for it in found) >= wanted else []

    def create(objects: list[Any]) -> None:
        (FOLDER / "nodes.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )
        shop.run("kubectl", "create", "--filename", FOLDER / "nodes.json")

    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": pool}}
    try:
        create([namespace, *nodes(pool, count), daemon])
        pods.wait(lambda: settled(count), "the DaemonSet's pods are placed")
        create(others)
        wanted = count + sum(it["spec"]["replicas"] for it in others)
        pods.wait(lambda: settled(wanted), "the scheduler has tried every pod")
        time.sleep(2)
        return all("nodeName" in it["spec"] for it in settled(wanted))
    finally:
        shop.run("kubectl", "delete", "nodes", f"--selector=pool={pool}", "--wait=false")
        shop.run("kubectl", "delete", "namespace", pool, "--wait=false")


def measure(seed: int) -> dict[str, int]:
    fewest = count = advised(seed)
    while not places_all(seed, fewest):
        fewest += 1
    while fewest <= count and places_all(seed, fewest - 1):
        fewest -= 1
    return {"advised": count, "fewest": fewest}


def report() -> None:
    print("| Seed | scan | The scheduler's fewest |")
    for seed in SEEDS:
        found = kept(f"nodes-{seed}", partial(measure, seed))
        print(f"| {seed} | {found['advised']} | {found['fewest']} |", flush=True)
