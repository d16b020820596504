"""Times one solver step, a prediction and its gradient, in tailfit and in PyTorch.

PyTorch runs the same weights on one thread, and must give the same answer. Needs torch.
Arguments go to tailfit-bench.
"""

import json
import math
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

Json = dict[str, Any]
Weights = dict[str, torch.Tensor]
# From each service's replicas and pod size to a latency in milliseconds.
Network = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

ROUNDS = 12
STEPS_IN_ROUND = 200


def read_model(path: str) -> tuple[Json, Weights]:
    content = Path(path).read_bytes()
    (length,) = struct.unpack("<Q", content[:8])
    header = json.loads(content[8 : 8 + length])
    description = json.loads(header.pop("__metadata__")["tailfit"])["model"]
    weights = {}
    for name, tensor in header.items():
        start, end = (8 + length + offset for offset in tensor["data_offsets"])
        values = torch.frombuffer(bytearray(content[start:end]), dtype=torch.float32)
        weights[name] = values.reshape(tensor["shape"])
    return description, weights


def dense(weights: Weights, name: str, x: torch.Tensor) -> torch.Tensor:
    return torch.addmm(weights[f"{name}.bias"], x, weights[f"{name}.weight"])


def caller_shares(profile: Json) -> torch.Tensor:
    shares = torch.zeros(len(profile["services"]), len(profile["services"]))
    for caller, callee, share in profile["edges"]:
        shares[callee, caller] = share
    return shares


def graf(description: Json, weights: Weights, rps: torch.Tensor) -> Network:
    scaling = description["scaling"]
    mean, deviation = torch.tensor(scaling["features"]).unbind(2)
    most_quotas = torch.tensor(scaling["most_quotas"])
    callers = (caller_shares(description["profile"]) > 0).float()

    def mlp(name: str, x: torch.Tensor) -> torch.Tensor:
        for layer in (0, 1):
            x = dense(weights, f"{name}.{layer}", x).relu()
        return dense(weights, f"{name}.2", x)

    def network(replicas: torch.Tensor, cpu: torch.Tensor) -> torch.Tensor:
        quotas = (replicas * cpu).minimum(most_quotas)
        embedding = features = (torch.stack([rps, quotas], 1) - mean) / deviation
        for step in (0, 1):
            messages = callers @ mlp(f"message{step}", embedding)
            embedding = mlp(f"update{step}", torch.cat([features, messages], 1))
        return mlp("readout", embedding.reshape(1, -1)).sum() * scaling["latency"]

    return network


def soft_slack(utilization: torch.Tensor) -> torch.Tensor:
    slack = 1 - utilization
    return ((slack * slack + 0.02**2).sqrt() + slack) / 2


def pressures(
    service: Weights, load: torch.Tensor, replicas: torch.Tensor, cpu: torch.Tensor
) -> torch.Tensor:
    """The closed form, for pods of at most one core that use no CPU when idle."""
    demand = load / replicas
    utilization = demand / cpu
    slack = soft_slack(utilization)
    queueing = demand.clamp(max=1) * service["slice"] / 2 / soft_slack(demand)
    burst = service["echo"] / replicas + service["burst"]
    bursts = cpu * 100 / burst
    margin = (2 * bursts.sqrt() * slack / (utilization.sqrt() + 1)).clamp(max=30)
    throttled = (-margin * (margin / 2 + 1)).exp() / (2 * bursts * slack + 1)
    frozen, drain = 1 - cpu, burst / (2 * cpu)
    stall = 50 * frozen + (frozen + 0.1) / (slack / drain + 1 / (drain + 5000))
    mean, tail = throttled * stall + queueing, (throttled + 1e-12).sqrt() * stall + queueing
    delays = (torch.stack([mean, tail, queueing], 1) + 0.01).log() / 2
    others = [
        -slack.log() / 2 - 0.5,
        -(margin + 0.3).log(),
        1 - bursts.clamp(max=1e3).log() / 2,
        2 * frozen - 1,
        6 * utilization / (utilization + 1) - 2,
        2 / replicas - 1,
    ]
    return torch.cat([delays, torch.stack(others, 1)], 1)


def mixture(description: Json, base: float) -> Callable[[torch.Tensor], torch.Tensor]:
    """From each service's mean and tail delay to the percentile."""
    profile, wanted = description["profile"], 1 - description["target"]["percentile"] / 100
    strata = [stratum for api in profile["apis"] for stratum in api["strata"]]
    serial, every = torch.zeros(2, len(strata), len(profile["services"]))
    for row, stratum in enumerate(strata):
        for exposure in stratum["exposures"]:
            serial[row, exposure["service"]] = exposure["serial"]
            every[row, exposure["service"]] = exposure["any"]
    weight, latency, deviation = (
        torch.tensor([stratum[key] for stratum in strata])
        for key in ("weight", "latency", "deviation")
    )
    latency, deviation = latency * base, deviation * base
    base_scale = (deviation / math.sqrt(2)).clamp(latency / 100, latency / 2)
    base_shift, base_square = latency - 2 * base_scale, base_scale**2

    def newton_step(guess: float, shift: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        distance = ((guess - shift) / scale).relu()
        decay = weight * (-distance).exp()
        beyond = ((1 + distance) * decay).sum()
        return (
            guess + (beyond / wanted).log() * (beyond / (distance * decay / scale).sum()).detach()
        )

    def percentile(delays: torch.Tensor) -> torch.Tensor:
        shift = base_shift + serial @ delays[:, 0]
        scale = (base_square + every @ delays[:, 1] ** 2).sqrt()
        with torch.no_grad():
            guess = float(weight @ (shift + 4 * scale))
            for _ in range(3):
                guess = float(newton_step(guess, shift, scale))
        # The gradient of one more step from the root is that of the root.
        return newton_step(guess, shift, scale)

    return percentile


def queueing_gnn(description: Json, weights: Weights, rps: torch.Tensor) -> Network:
    profile = description["profile"]
    keys = ("visits", "cpu", "burst", "echo", "slice", "turns")
    raw = {key: torch.tensor([it[key] for it in profile["services"]]) for key in keys}
    repeats, spread = 1 + raw["echo"] / raw["burst"], raw["burst"] / raw["cpu"]
    traits = [raw["turns"], repeats, raw["visits"].sqrt(), spread, raw["cpu"].sqrt()]
    log_costs, quirks = weights["services"][:, 0], weights["services"][:, 1:]
    level = (rps.sum() / (sum(description["load_range"]) / 2)).log().expand(len(rps), 1)
    fixed = torch.cat([quirks, torch.stack(traits, 1).log().clamp(-3, 3), level], 1)
    service = {key: value * log_costs.exp() for key, value in raw.items()}
    load, callers = rps * service["cpu"] / 1000, caller_shares(profile)
    percentile = mixture(description, float(weights["log_base"].exp()))

    def squashed(name: str, x: torch.Tensor) -> torch.Tensor:
        x = dense(weights, f"{name}.0", x)
        return x * (1 + x * x).rsqrt()

    def network(replicas: torch.Tensor, cpu: torch.Tensor) -> torch.Tensor:
        features = torch.cat([pressures(service, load, replicas, cpu), fixed], 1)
        hidden = squashed("encoder", features)
        for step in (0, 1):
            hidden = squashed(f"round{step}", torch.cat([hidden, callers @ hidden], 1))
        logs = dense(weights, "readout.0", hidden) + dense(weights, "skip.0", features)
        return percentile(logs.exp())

    return network


def compare(ours: Json) -> str:
    description, weights = read_model(ours["file"])
    rps, replicas, cpu = torch.tensor(ours["loads"]).T.contiguous()
    build = graf if description["method"] == "graf" else queueing_gnn
    network = build(description, weights, rps)
    variables = [replicas.clone().requires_grad_(), cpu.clone().requires_grad_()]

    def step() -> tuple[torch.Tensor, torch.Tensor]:
        latency = network(*variables)
        return latency, torch.autograd.grad(latency, variables)[1]

    latency, slopes = step()
    torch.testing.assert_close(latency, torch.tensor(ours["latency_ms"]), rtol=1e-3, atol=0)
    torch.testing.assert_close(slopes, torch.tensor(ours["cpu_slopes"]), rtol=1e-2, atol=0.1)

    def round_us() -> float:
        started = time.perf_counter()
        for _ in range(STEPS_IN_ROUND):
            step()
        return (time.perf_counter() - started) / STEPS_IN_ROUND * 1e6

    theirs, own = min(round_us() for _ in range(ROUNDS)), ours["step_ms"] * 1e3
    figures = f"{own:.1f} µs | {theirs:.0f} µs | {theirs / own:.0f} | {ours['solve_ms']:.1f} ms"
    return f"| {description['method']} | {figures} |"


def main() -> None:
    torch.set_num_threads(1)
    command = ["cargo", "run", "--quiet", "--release", "--package", "tailfit-bench", "--", "solver"]
    networks = json.loads(subprocess.check_output(command + sys.argv[1:]))
    print(f"| Network | tailfit | PyTorch {torch.__version__} | Times faster | Whole solve |")
    print("|---|---|---|---|---|")
    print("\n".join(map(compare, networks)))


if __name__ == "__main__":
    main()
