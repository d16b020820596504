"""The released operator takes a workload over, and this one goes on from it and releases it."""

import json
import os
import shlex
import tempfile
from pathlib import Path
from typing import Any

import chart
import pods
import shop
from check import expect
from check_operator import SETTING, TARGET

RELEASE = "316d671"
ROOT = chart.DEPLOY.parent


def unpack_release(folder: Path) -> Path:
    """Returns its binary, which takes minutes to build unless TAILFIT_RELEASED names one."""
    shop.run("git", "-C", ROOT, "archive", RELEASE, "--output", folder / "source.tar")
    shop.run("tar", "--extract", "--file", folder / "source.tar", "--directory", folder)
    binary, target = folder / "tailfit", ROOT / "target/released"
    if "TAILFIT_RELEASED" not in os.environ:
        manifest = folder / "Cargo.toml"
        shop.run("cargo", "build", "--offline", "--manifest-path", manifest, "--target-dir", target)
    binary.symlink_to(os.environ.get("TAILFIT_RELEASED", target / "debug/tailfit"))
    return binary


def ask(cpu: float) -> None:
    objective = chart.objective(TARGET)
    catalog = {"mode": "ReplicasAndSize", "takeOver": True, "minCpu": cpu, "maxCpu": cpu}
    objective["spec"]["services"] = {"catalog": catalog}
    pods.apply([objective])
    pods.wait(lambda: pods.look()["ready"]["catalog"] == cpu, f"catalog has {cpu} cores", 600)


def claim() -> Any:
    annotations = pods.get("deployment/catalog")["metadata"]["annotations"]
    return json.loads(annotations.get("tailfit.dev/claim", "null"))


def upgrade(released: Path, hpas: dict[str, Any]) -> None:
    pods.kubectl("apply", "--server-side", "--force-conflicts", "--filename", released / "crds")
    chart.install(1, "image.repository=local.test/released", chart=released)
    ask(0.25)
    before = claim()
    expect("catalog" not in chart.hpa_specs(), f"{RELEASE} takes catalog over", before)

    crds = chart.DEPLOY / "chart/crds"
    pods.kubectl("apply", "--server-side", "--force-conflicts", "--filename", crds)
    chart.install(1)
    pods.wait(lambda: len(chart.instances()) == 1 and chart.leaders(), "the new operator leads")
    ask(0.3)
    events = [it["event"] for it in chart.log(chart.leaders()[0])]
    anew = {"StoreUnreadable", "ModelAdopted", "Claimed", "TookOver", "EventUnwritten"}
    expect("Resized" in events and not anew & set(events), "it goes on from the store", events)
    expect(claim() == before, "and keeps the claim", claim())

    chart.ask(TARGET)
    pods.wait(lambda: claim() is None, "catalog is handed back")
    sizes = [it["spec"]["containers"][0]["resources"] for it in catalog_pods()]
    is_own = all(pods.cores(it["requests"]["cpu"]) == SETTING["catalog"].cpu for it in sizes)
    expect(chart.hpa_specs() == hpas and is_own, "it restores the HPA and the size", sizes)


def catalog_pods() -> Any:
    return pods.get("pods", "--selector=app=catalog")["items"]


def check_upgrade() -> None:
    pods.deploy(SETTING)
    pods.add_hpas(SETTING)
    with tempfile.TemporaryDirectory() as name:
        shop.run(*shlex.split(os.environ["TESTBED_IMPORT"]), "released", unpack_release(Path(name)))
        try:
            with pods.loaded(20):
                upgrade(Path(name, "deploy/chart"), chart.hpa_specs())
        finally:
            chart.uninstall()
            pods.deploy(None)
