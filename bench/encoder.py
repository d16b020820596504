"""Encoder (Serrà et al., 2018), the paper's strongest rival, on our split by time. Needs torch."""

import csv

import torch
from eegnet import ours
from torch import Tensor, nn

STEPS, EPOCHS, BATCH = 60, 12, 32
KEYS = 7


def read(path: str) -> tuple[Tensor, list[str]]:
    """Windows with their gaps filled from the step before, and padded as tailfit pads them."""
    rows: dict[tuple[str, str], list[list[float]]] = {}
    with open(path, newline="") as file:
        for row in list(csv.reader(file))[1:]:
            rows.setdefault((row[0], row[1]), []).append([float(it or "nan") for it in row[KEYS:]])
    padded = [[[float("nan")] * len(it[0])] * (STEPS - len(it)) + it for it in rows.values()]
    windows = torch.tensor(padded).transpose(1, 2).contiguous()
    forwards = [(step, step - 1) for step in range(1, STEPS)]
    for step, other in forwards + [(before, step) for step, before in reversed(forwards)]:
        own = windows[..., step]
        windows[..., step] = torch.where(own.isnan(), windows[..., other], own)
    return windows, [label for _, label in rows]


class Encoder(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, maps, taps in [(channels, 128, 5), (128, 256, 11), (256, 512, 21)]:
            norm = nn.InstanceNorm1d(maps, affine=True)
            layers += [nn.Conv1d(inputs, maps, taps, padding="same"), norm, nn.PReLU(maps)]
            layers += [nn.Dropout(0.2), nn.MaxPool1d(2)]
        self.maps = nn.Sequential(*layers[:-1])
        self.dense = nn.Sequential(nn.Linear(256, 256), nn.Sigmoid(), nn.LayerNorm(256))
        self.output = nn.Linear(256, classes)

    def forward(self, windows: Tensor) -> Tensor:
        values, attention = self.maps(windows).chunk(2, dim=1)
        scores: Tensor = self.output(self.dense((values * attention.softmax(2)).sum(2)))
        return scores


def main() -> None:
    torch.manual_seed(0)
    files = ours()
    (early, named), (late, truth) = read(files["early"]), read(files["late"])
    labels = sorted(set(named + truth))
    classes, actual = (torch.tensor([labels.index(it) for it in all]) for all in (named, truth))
    mean = early.nanmean((0, 2), keepdim=True)
    deviation = (early - mean).square().nanmean((0, 2), keepdim=True).sqrt()
    early, late = (((it - mean) / deviation).nan_to_num() for it in (early, late))
    network = Encoder(early.shape[1], len(labels))
    optimiser = torch.optim.Adam(network.parameters(), 3e-4, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(early)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(early[rows]), classes[rows]).backward()
            optimiser.step()
        schedule.step()
    with torch.no_grad():
        said = network.eval()(late).argmax(1)
    both = [((said == it), (actual == it)) for it in range(len(labels))]
    f1 = sum(2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in both) / len(labels)
    size = sum(it.numel() for it in network.parameters()) / 1e6
    print(f"| Encoder, {size:.1f} M | No | {(said == actual).float().mean():.3f} | {f1:.3f} |")


if __name__ == "__main__":
    main()
