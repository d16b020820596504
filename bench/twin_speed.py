"""Times the twin and Ciw on the same chain of queues, each on one thread. Needs ciw."""

import json
import statistics
import subprocess
import time
from collections import defaultdict

import ciw

SIMULATED_S = 100


def main() -> None:
    command = ["cargo", "run", "--quiet", "--release", "--package", "tailfit-bench", "--"]
    ours = json.loads(subprocess.check_output([*command, "twin-speed"]))
    queues = ours["queues"]
    network = ciw.create_network(
        arrival_distributions=[ciw.dists.Exponential(ours["rps"])] + [None] * (len(queues) - 1),
        service_distributions=[ciw.dists.Exponential(1000 / mean) for _, mean in queues],
        number_of_servers=[servers for servers, _ in queues],
        routing=[[float(to == at + 1) for to in range(len(queues))] for at in range(len(queues))],
    )
    ciw.seed(0)
    simulation = ciw.Simulation(network)
    started = time.perf_counter()
    simulation.simulate_until_max_time(SIMULATED_S)
    elapsed = time.perf_counter() - started

    latencies: dict[int, float] = defaultdict(float)
    for record in simulation.get_all_records():
        latencies[record.id_number] += 1000 * (record.exit_date - record.arrival_date)
    mean, speed = statistics.mean(latencies.values()), len(latencies) / elapsed
    if abs(ours["mean_ms"] / mean - 1) > 0.05:
        raise SystemExit(f"the mean latencies differ: {ours['mean_ms']} and {mean} ms")
    print("| Simulator | Requests a second | Mean latency |\n|---|---|---|")
    print(f"| The twin | {ours['requests_per_second']:,.0f} | {ours['mean_ms']:.1f} ms |")
    print(f"| Ciw {ciw.__version__} | {speed:,.0f} | {mean:.1f} ms |")
    print(f"\nThe twin is {ours['requests_per_second'] / speed:.0f} times as fast.")


if __name__ == "__main__":
    main()
