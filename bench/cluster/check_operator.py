"""A short check of the chart and the operator on a real cluster. It holds on a busy machine."""

import json
import subprocess
import tempfile
from pathlib import Path

import chart
import pods
import shop
from check import expect

TARGET = "p95=2s"
# At so low a use of CPU, these HPAs keep one pod.
SETTING = dict.fromkeys(pods.SERVICES, pods.Scaled(cpu=0.2, target=2.0, replicas=1))
GROWN = 0.25


def check_files() -> None:
    folder = chart.DEPLOY / "chart"
    values = "image.repository=x,monitoring.prometheusOperator=true,monitoring.dashboard=true"
    shop.run("helm", "lint", "--strict", folder, "--set", values)
    shop.run("promtool", "check", "rules", folder / "files/alerts.yaml")
    shop.run("promtool", "test", "rules", chart.DEPLOY / "alerts-test.yaml")
    panels = json.loads((folder / "files/dashboard.json").read_text())["panels"]
    queries = [it["expr"] for panel in panels for it in panel.get("targets", [])]
    rules = [{"record": "q", "expr": it.replace("$__range", "1h")} for it in queries]
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"groups": [{"name": "dashboard", "rules": rules}]}, file)
        file.flush()
        shop.run("promtool", "check", "rules", "--lint=none", file.name)
    print("ok: helm and promtool accept the chart, the alerts and the dashboard's queries")


def check_recommending() -> None:
    account = ["--operator", "--namespace=shop", f"--service-account={chart.HOME}/tailfit"]
    doctor = shop.tailfit("doctor", *account)
    found = {it["name"]: it["status"] for it in doctor["checks"]}
    needs = ("crd", "to-recommend", "to-act", "in-place", "pod-metrics")
    expect(all(found[it] == "ok" for it in needs), "its account may do all", doctor)
    before = pods.look()["requested"], chart.hpa_specs()
    chart.ask(TARGET)
    pods.wait(lambda: chart.status().get("recommendedCpu"), "it recommends", 600)
    now = pods.look()["requested"], chart.hpa_specs()
    expect(now == before, "recommending changes nothing", now)
    said = shop.tailfit("explain", "catalog", "--namespace=shop")
    expect(bool(said["objectives"][0]["decisions"]), "explain gives its decisions", said)
    (leader,) = chart.leaders()
    figures = chart.metrics(leader)
    subprocess.run(["promtool", "check", "metrics"], input=figures, text=True, check=True)
    expect("tailfit_recommended_cpu_cores{" in figures, "the advice is a metric", figures)


def check_acting_and_leaving() -> None:
    hpas = chart.hpa_specs()
    for leave in (release_alone, chart.uninstall):
        chart.scale(1)
        chart.ask(TARGET, "ReplicasAndSize", takeOver=True, minCpu=GROWN, maxCpu=GROWN)
        only = {"mailer": {"mode": "Recommend"}, "orders": {"mode": "Floor"}}
        only |= {"search": {"mode": "Recommend"}, "pricing": {"mode": "Recommend"}}
        patch = json.dumps({"spec": {"services": only}})
        pods.kubectl("patch", "latencyobjective/shop", "--type=merge", "--patch", patch)
        pods.wait(lambda: pods.look()["ready"]["catalog"] == GROWN, "a pod is resized in place")
        expect("catalog" not in chart.hpa_specs(), "it takes over and resizes in place", hpas)
        leave()
        expect(chart.hpa_specs() == hpas, f"{leave.__name__} restores the HPAs", chart.hpa_specs())
        claimed = pods.get("deployments", "--selector=tailfit.dev/claimed")["items"]
        expect(not claimed, "and leaves no claim", claimed)
        pods.deploy(SETTING)
        pods.add_hpas(SETTING)


def release_alone() -> None:
    chart.scale(0)
    shop.tailfit("release", "--namespace=shop")


def check_shards() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shop.run("tailfit", "demo", "--save", folder, "--output=patch")
        (folder / "workload.csv").write_text("time_s,rps\n0,20\n1200,30\n2400,20\n")
        volume = {"persistentVolumeClaim: {claimName: replay}": f"hostPath: {{path: {folder}}}"}
        job = (chart.DEPLOY / "replay-job.yaml").read_text()
        for old, new in (volume | {"IMAGE": f"{chart.IMAGE}:local"}).items():
            job = job.replace(old, new)
        (folder / "job.yaml").write_text(job)
        pods.kubectl("create", "--filename", folder / "job.yaml", namespace="default")
        done = ["job/replay", "--for=condition=Complete", "--timeout=900s"]
        pods.kubectl("wait", *done, namespace="default")
        spec = pods.get("job/replay", namespace="default")["spec"]["template"]["spec"]
        pods.kubectl("delete", "job/replay", namespace="default")
        words = spec["containers"][0]["command"] + spec["containers"][0]["args"]
        words = [it for it in words if "JOB_COMPLETION_INDEX" not in it] + ["--json"]
        merged, whole = (
            subprocess.run([*words, *more], cwd=folder, capture_output=True, check=True).stdout
            for more in (["--merge", *map(str, folder.glob("shard-*"))], [])
        )
        expect(merged == whole, "an Indexed Job's shards merge into the same result", merged)


def run() -> None:
    check_files()
    pods.deploy(SETTING)
    pods.add_hpas(SETTING)
    try:
        with pods.loaded(20):
            chart.install(2)
            check_recommending()
            check_acting_and_leaving()
    finally:
        chart.uninstall()
        pods.deploy(None)
