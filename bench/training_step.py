"""Times one training step of GRAF's network in tailfit and in PyTorch, on one thread. Needs torch.

A step is a batch of 256 with dropout, the paper's loss, its gradient, and Adam.
"""

import json
import subprocess
import sys
import time

import torch
from solver_step import ROUNDS, caller_shares, dense, read_model

BATCH = 256
STEPS_IN_ROUND = 40


def main() -> None:
    torch.set_num_threads(1)
    command = ["cargo", "run", "--quiet", "--release", "--package", "tailfit-bench", "--"]
    ours = json.loads(subprocess.check_output([*command, "training-step", *sys.argv[1:]]))
    description, weights = read_model(ours["file"])
    optimiser = torch.optim.Adam([it.requires_grad_() for it in weights.values()], 2e-4, fused=True)
    callers = (caller_shares(description["profile"]) > 0).float()
    features, measured = torch.randn(BATCH * len(callers), 2), 1 + torch.rand(BATCH)

    def mlp(name: str, x: torch.Tensor) -> torch.Tensor:
        for layer in (0, 1):
            x = torch.dropout(dense(weights, f"{name}.{layer}", x).relu(), 0.25, train=True)
        return dense(weights, f"{name}.2", x)

    def step() -> None:
        embedding = features
        for index in (0, 1):
            sent = mlp(f"message{index}", embedding).reshape(BATCH, len(callers), -1)
            messages = (callers @ sent).reshape(len(features), -1)
            embedding = mlp(f"update{index}", torch.cat([features, messages], 1))
        error = mlp("readout", embedding.reshape(BATCH, -1)).squeeze(1) / measured - 1
        capped = error.detach().clamp(-0.3, 0.1)
        optimiser.zero_grad()
        (capped * (2 * error - capped)).mean().backward()
        optimiser.step()

    def round_ms() -> float:
        started = time.perf_counter()
        for _ in range(STEPS_IN_ROUND):
            step()
        return (time.perf_counter() - started) / STEPS_IN_ROUND * 1e3

    theirs, own = min(round_ms() for _ in range(ROUNDS)), ours["step_ms"]
    print(f"| tailfit | PyTorch {torch.__version__} | Times faster |\n|---|---|---|")
    print(f"| {own:.2f} ms | {theirs:.2f} ms | {theirs / own:.1f} |")


if __name__ == "__main__":
    main()
