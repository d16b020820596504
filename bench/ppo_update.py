"""Times one update of PPO in tailfit and in PyTorch, on one thread. Needs torch.

An update is five epochs over 2,048 steps in batches of 64, for the actor and the critic.
"""

import json
import subprocess
import time

import torch
from torch import nn

ROUNDS = 7
WIDTH = 64


def network(inputs: int, outputs: int) -> nn.Module:
    hidden = [nn.Linear(inputs, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh()]
    return nn.Sequential(*hidden, nn.Linear(WIDTH, outputs))


def main() -> None:
    torch.set_num_threads(1)
    command = ["cargo", "run", "--quiet", "--release", "--package", "tailfit-bench", "--"]
    ours = json.loads(subprocess.check_output([*command, "ppo-update"]))
    (inputs, choices), steps = ours["shape"], ours["steps"]
    actor, critic = network(inputs, choices), network(inputs, 1)
    optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], 3e-4, fused=True)
    seen, taken = torch.rand(steps, inputs), torch.randint(choices, (steps, 1))
    advantages, values = torch.randn(steps, 1), torch.randn(steps, 1)
    before = actor(seen).log_softmax(1).gather(1, taken).detach()

    def learn(rows: torch.Tensor) -> None:
        batch, advantage = seen[rows], advantages[rows]
        logs = actor(batch).log_softmax(1)
        ratio = (logs.gather(1, taken[rows]) - before[rows]).exp()
        gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        entropy = -(logs.exp() * logs).sum(1).mean()
        error = (critic(batch) - values[rows]).square().mean() / 2
        optimiser.zero_grad()
        (error - gain - 0.01 * entropy).backward()
        for it in (actor, critic):
            nn.utils.clip_grad_norm_(it.parameters(), 0.5)
        optimiser.step()

    def update_ms() -> float:
        started = time.perf_counter()
        for _ in range(ours["epochs"]):
            for rows in torch.randperm(steps).split(ours["batch"]):
                learn(rows)
        return (time.perf_counter() - started) * 1e3

    theirs, own = min(update_ms() for _ in range(ROUNDS)), ours["update_ms"]
    print(f"| tailfit | PyTorch {torch.__version__} | Times faster |\n|---|---|---|")
    print(f"| {own:.1f} ms | {theirs:.1f} ms | {theirs / own:.1f} |")


if __name__ == "__main__":
    main()
