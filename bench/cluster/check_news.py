"""A short check that tailfit reads real runtimes rightly. It holds on a busy machine."""

import csv
import json
import tempfile
from pathlib import Path

import news
import scan
import shop
from check import expect

EDGES = ["web>articles", "web>comments", "web>search"]
RATE = 20
SECONDS = 45


def check(folder: Path, site: news.Site) -> None:
    news.load("daytime", [RATE], news.SETTLE_S, seed=0)
    since = shop.now()
    (load,) = news.load("daytime", [RATE], SECONDS, seed=1)
    graph = news.save_inputs(folder, site, since, shop.now(), share=1.0)
    edges = sorted(f"{it['from']}>{it['to']}" for it in graph["repaired_edges"])
    expect(edges == EDGES, "the SDKs' spans give the site's graph", edges)
    codes = [it["code"] for it in graph["warnings"]]
    expect("pods-warming" in codes, "its pods are known to be new", codes)
    with (folder / "metrics/usage.csv").open() as file:
        starts = {row["service"]: float(row["startup_s"]) for row in csv.DictReader(file)}
    expect(all(1 <= starts[it] <= 120 for it in news.SERVICES), "their starts are timed", starts)
    (ingress,) = json.loads((folder / "metrics/traffic.json").read_text())["whole"]["ingress"]
    is_all = abs(ingress["rps"] / (load["requests"] / SECONDS) - 1) < 0.25
    expect(ingress["service"] == "web" and is_all, "the ingress's histogram is read", ingress)

    for manifests, origin in (("deployed.json", "as its command"), ("metrics/manifests.yaml", "")):
        flags = ["--allocation", folder / manifests, "--rps", 10]
        said = " ".join(shop.tailfit("simulate", *news.files(folder), *flags)["assumptions"])
        slots = f"A pod of web holds 1 call at once, {origin or 'since its spans'}"
        expect(slots in said, slots, said)
        expect("comments runs its calls on one core" in said, "Node has one core", said)


def check_news() -> None:
    with tempfile.TemporaryDirectory() as folder, news.brought_up(workers=1):
        check(Path(folder), news.guessed(1))
        scan.check_scan()
