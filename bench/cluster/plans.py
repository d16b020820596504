"""Plans that are applied for real, and then given a quarter less CPU."""

from itertools import product
from typing import Any

import recording
import shop
from store import kept, undisturbed

RATES = (45, 60, 75, 90)
OBJECTIVES_MS = (80, 120, 180, 260, 400)
LESS = 0.75
WARM_UP = 3
# A plan gets one whole window. A shorter one is enough to show a miss.
SECONDS = {"plan": 60, "less": 15}


def planned(rate: int, limit: int) -> Any:
    folder = recording.ordinary()
    inputs = [*recording.files(folder), "--manifests", folder / "manifests.yaml"]
    goal = ["--rps", rate, "--slo", f"p95={limit}ms"]
    return kept(f"plan-{rate}-{limit}", lambda: shop.tailfit("plan", *inputs, *goal))


def applied(rate: int, limit: int, kind: str) -> Any:
    def take() -> dict[str, Any]:
        share = LESS if kind == "less" else 1.0
        services = planned(rate, limit)["services"]
        shop.apply([it | {"cpu": round(it["cpu"] * share, 3)} for it in services])
        seed = 10_000 * rate + limit
        return undisturbed(lambda: shop.load([rate], SECONDS[kind], seed, WARM_UP)[0])

    return kept(f"applied-{kind}-{rate}-{limit}", take)


def report() -> None:
    # Planning takes both cores, so all of it comes before any measurement.
    plans = {case: planned(*case) for case in product(RATES, OBJECTIVES_MS)}
    met = dict.fromkeys(SECONDS, 0)
    repeated = 0
    print("| Load | Objective | Cores | Twin | Measured | With 25% less |\n" + "|---" * 6 + "|")
    for (rate, limit), plan in plans.items():
        cells = []
        for kind in SECONDS:
            result = applied(rate, limit, kind)
            p95 = result["latency_ms"]["p95"]
            is_met = p95 is not None and p95 <= limit
            met[kind] += is_met
            repeated += bool(result["disturbed"])
            cells.append(("failed" if p95 is None else f"{p95:.0f}") + ("" if is_met else " ✗"))
        twin = plan["objectives"][0]["verified_ms"]
        print(f"| {rate} | {limit} | {plan['total_cpu']:.2f} | {twin:.0f} | {' | '.join(cells)} |")
    print(f"\n{met['plan']} of {len(plans)} met the objective, and {met['less']} with 25% less.")
    print(f"Taken again for stolen time: {repeated}.")
