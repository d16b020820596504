"""EEGNet-SE in tailfit and in PyTorch, with the same weights, on one thread. Needs torch."""

import json
import subprocess
import time
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

FILTERS, MAPS, CHANNELS, STEPS = 16, 32, 6, 60
# PyTorch gets whichever is quickest.
BATCHES = (32, 128, 512, 2000)


def ours() -> Any:
    command = ["cargo", "run", "--quiet", "--release", "--package", "tailfit-bench", "--"]
    return json.loads(subprocess.check_output([*command, "eegnet"]))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.temporal = nn.Conv2d(1, FILTERS, (1, 30), padding="same", bias=False)
        self.spatial = nn.Conv2d(FILTERS, MAPS, (CHANNELS, 1), groups=FILTERS, bias=False)
        self.depthwise = nn.Conv2d(MAPS, MAPS, (1, 16), padding="same", groups=MAPS, bias=False)
        self.pointwise = nn.Conv2d(MAPS, MAPS, 1)
        self.temporal_norm = nn.BatchNorm2d(FILTERS)
        self.spatial_norm, self.separable_norm = nn.BatchNorm2d(MAPS), nn.BatchNorm2d(MAPS)
        self.narrow, self.widen = nn.Linear(MAPS, 16), nn.Linear(16, MAPS)
        self.hidden, self.output = nn.Linear(7 * MAPS, 420), nn.Linear(420, 4)
        self.elu, self.drop = nn.ELU(0.1), nn.Dropout(0.25)

    def forward(self, cases: Tensor) -> Tensor:
        pool = nn.functional.avg_pool2d
        maps = self.elu(self.temporal_norm(self.temporal(cases)))
        maps = self.drop(pool(self.elu(self.spatial_norm(self.spatial(maps))), (1, 2)))
        maps = self.elu(self.separable_norm(self.pointwise(self.depthwise(maps))))
        maps = self.drop(pool(maps[..., 2:], (1, 4)))[:, :, 0].transpose(1, 2)
        weights = self.widen(self.elu(self.narrow(maps.mean(1)))).sigmoid()
        scores: Tensor = self.output(self.elu(self.hidden((maps * weights[:, None]).flatten(1))))
        return scores

    def take(self, tensors: dict[str, Tensor]) -> None:
        """tailfit keeps the outputs last, and orders the spatial maps by mixture first."""
        order = torch.arange(MAPS).reshape(2, FILTERS).T.flatten()
        for name, own in self.state_dict().items():
            if name not in tensors:
                continue
            theirs = tensors[name]
            if name.startswith(("spatial", "depthwise")):
                theirs = theirs[..., order]
            if name == "pointwise.weight":
                theirs = theirs[order]
            own.copy_(theirs.t().reshape(own.shape))


def least_ms(rounds: int, work: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return (time.perf_counter() - started) * 1e3

    return min(once() for _ in range(rounds))


def scoring_ms(network: Network, cases: Tensor) -> float:
    fused = fuse(network)

    def timed(model: Callable[[Tensor], Tensor], batch: int) -> float:
        return least_ms(3, lambda: [model(it) for it in cases.split(batch)])

    return min(timed(model, batch) for model in (network, fused) for batch in BATCHES)


def step_ms(network: Network, cases: Tensor) -> float:
    optimiser = torch.optim.Adam(network.train().parameters(), 3e-3, fused=True)
    classes = torch.arange(len(cases)) % 4

    def steps() -> None:
        for _ in range(50):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(cases), classes).backward()
            optimiser.step()

    return least_ms(5, steps) / 50


def main() -> None:
    torch.set_num_threads(1)
    own, network = ours(), Network().eval()
    tensors = load_file(own["tensors"])
    network.take(tensors)
    cases = tensors["test.inputs"].reshape(-1, 1, CHANNELS, STEPS)
    scoring, step = [], []
    with torch.no_grad():
        gap = (network(cases).flatten() - tensors["test.outputs"]).abs().max()
    for layout in (torch.contiguous_format, torch.channels_last):
        laid = network.to(memory_format=layout)
        with torch.no_grad():
            scoring.append(scoring_ms(laid.eval(), cases))
        step.append(step_ms(laid, cases[: own["batch"]]))
    print(f"| | tailfit | PyTorch {torch.__version__} | Times faster |\n|---|---|---|---|")
    rows = [("Scoring", own["scoring_ms"], min(scoring)), ("A step", own["step_ms"], min(step))]
    for title, mine, theirs in rows:
        print(f"| {title} | {mine:.2f} ms | {theirs:.2f} ms | {theirs / mine:.1f} |")
    print(f"\nWith {own['parameters']} parameters, no two logits differ by over {gap:.1e}.")


if __name__ == "__main__":
    main()
