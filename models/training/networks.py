"""The built-in networks' definitions, the loop that fits them, and their export."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import torch
from monai.networks.blocks.convolutions import Convolution
from torch import Tensor, nn
from torch.nn import functional

Report = Callable[[str], None]


def conv(inputs: int, outputs: int, stride: int | Sequence[int] = 1, size: int = 3) -> nn.Module:
    return Convolution(2, inputs, outputs, stride, size, act="relu", norm="batch", bias=False)


class UNet(nn.Module):
    """A 2D U-Net on HU that works at half resolution and labels four pixels per feature.

    Halving at once makes it four times as cheap, which buys a finer input grid and more training.
    Both sides of the input must be multiples of 32.
    """

    def __init__(self, outputs: int, widths: Sequence[int] = (24, 40, 64, 96, 128)) -> None:
        super().__init__()
        steps = list(zip((2, *widths), widths, strict=False))
        self.down = nn.ModuleList(
            nn.Sequential(conv(a, b, 2, 5 if a == 2 else 3), conv(b, b)) for a, b in steps
        )
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in reversed(steps[1:]))
        self.up = nn.ModuleList(
            nn.Sequential(conv(a, a), conv(a, a)) if a > widths[1] else conv(a, a)
            for a, _ in reversed(steps[1:])
        )
        self.head = nn.Sequential(nn.Conv2d(widths[0], outputs * 4, 1), nn.PixelShuffle(2))

    def forward(self, hu: Tensor) -> Tensor:
        x = torch.cat([hu.clamp(-200, 250) / 120, hu.clamp(-1000, 1200) / 600], 1)
        x = x.contiguous(memory_format=torch.channels_last)
        skips = []
        for stage in self.down:
            x = stage(x)
            skips.append(x)
        for narrow, stage, skip in zip(self.narrow, self.up, reversed(skips[:-1]), strict=True):
            x = stage(functional.interpolate(narrow(x), scale_factor=2.0) + skip)
        logits: Tensor = self.head(x)
        return logits


def fit(
    network: nn.Module,
    losses: Iterator[Tensor],
    steps: int,
    rate: float,
    checkpoint: Path,
    report: Report,
) -> None:
    """Minimise `losses` with AdamW on a cosine schedule, resuming from any `checkpoint`."""
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.02)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["steps"]
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    recent: list[float] = []
    saved_at = time.monotonic()
    for step in range(done + 1, steps + 1):
        warm = min(1.0, step / 60)
        for group in optimizer.param_groups:
            group["lr"] = rate * warm * (0.51 + 0.49 * math.cos(math.pi * step / steps))
        loss = next(losses)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        recent.append(loss.item())
        if step == steps or time.monotonic() - saved_at > 60:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**state, "steps": step}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            report(f"{checkpoint.stem}: step {step}/{steps}, loss {sum(recent) / len(recent):.4f}")
            recent, saved_at = [], time.monotonic()
    network.eval()


def export(network: nn.Module, example: Tensor, free: Mapping[int, str], path: Path) -> None:
    """Write ONNX, a format that cannot run code. `free` names the input axes of any size."""
    torch.onnx.export(
        network.eval(),
        (example,),
        path,
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={"input": dict(free)},
        dynamo=False,
    )


class BodyNet(nn.Module):
    """Reads one slice's region map: where in the body it lies, the sex, and the trunk's mass.

    The outputs are the body position and its expected error in mm, the log-odds of a man, and the
    log of the trunk's mass in kg with its expected error.
    """

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            conv(8, 16, 2),
            conv(16, 32, 2),
            conv(32, 32),
            conv(32, 56, 2),
            conv(56, 56),
            conv(56, 96, 2),
            conv(96, 96),
            conv(96, 96, 2),
            nn.Flatten(),
            nn.Dropout(0.15),
            nn.Linear(96 * 3 * 4, 192, bias=False),
            nn.BatchNorm1d(192),
            nn.ReLU(),
        )
        self.head = nn.Linear(192, 5)

    def forward(self, maps: Tensor) -> Tensor:
        raw = self.head(self.features(maps.contiguous(memory_format=torch.channels_last)))
        outputs = [
            100 + 100 * raw[:, 0],
            6 + 25 * functional.softplus(raw[:, 1]),
            2 * raw[:, 2],
            3.6 + 0.15 * raw[:, 3],
            0.03 + 0.1 * functional.softplus(raw[:, 4]),
        ]
        return torch.stack(outputs, 1)


class _Rows(nn.Module):
    """Turns an image of [z, 64 columns] into features at each z, halving the columns four times."""

    def __init__(self, widths: Sequence[int], features: int) -> None:
        super().__init__()
        self.across = nn.Sequential(
            *(conv(a, b, (1, 2), 3 if at else 5) for at, (a, b) in enumerate(pairwise(widths)))
        )
        self.joined = nn.Conv1d(widths[-1] * 4, features, 1)

    def forward(self, hu: Tensor) -> Tensor:
        rows: Tensor = self.joined(self.across((hu - 150) / 250).transpose(2, 3).flatten(1, 2))
        return rows


class _Along(nn.Module):
    """Gives a few values at each z, from the features there and further up and down."""

    def __init__(self, features: int, gaps: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.context = nn.ModuleList(
            Convolution(1, features, features, dilation=gap, act="relu", norm="batch", dropout=0.1)
            for gap in gaps
        )
        self.head = nn.Conv1d(features, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        for block in self.context:
            x = x + block(x)
        outputs: Tensor = self.head(x)
        return outputs


class SpineNet(nn.Module):
    """Reads the straightened spine as [view, z, column] and gives four values at each z.

    The first two are the cosine and sine of a phase that turns once per vertebra, from 0 in the
    middle of a body. The others are the log-odds that the vertebra bears a rib, on each side.
    Those come from that side's coronal view alone, so that the network cannot know the few
    training patients by their vertebral bodies.
    """

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.bands = bands
        self.sagittal = _Rows((bands, 16, 24, 32, 32), 40)
        self.coronal = _Rows((1, 8, 16, 16, 16), 24)
        self.phase = _Along(40 + 24, (1, 2, 4, 8, 12), 2)
        self.rib = _Along(24, (1, 2, 4), 1)

    def forward(self, hu: Tensor) -> Tensor:
        left, right = (self.coronal(side) for side in hu[:, self.bands :].chunk(2, 1))
        both = torch.cat([self.sagittal(hu[:, : self.bands]), left + right], 1)
        return torch.cat([self.phase(both), self.rib(left), self.rib(right)], 1)
