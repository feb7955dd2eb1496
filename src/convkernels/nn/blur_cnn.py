"""The CNN of Li et al. 2019, section 6.3, and its training, from their Appendix D."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .blur import BoxBlur

_DEPTH = 10


def blur_cnn(
    image_shape: Sequence[int], classes: int, width: int, radius: int | None, seed: int
) -> nn.Sequential:
    """Ten circular 3×3 convolutions with batch norm and ReLU, a blur, and a fixed last layer.

    A radius of None gives global average pooling.
    """
    rows, cols, channels = image_shape
    pool = nn.AdaptiveAvgPool2d(1) if radius is None else BoxBlur(radius, padding="circular")
    features = width if radius is None else width * rows * cols
    layers: list[nn.Module] = []
    with torch.random.fork_rng(devices=[]):  # PyTorch's layers only draw from the global generator
        torch.default_generator.manual_seed(seed)
        for inputs in [channels] + [width] * (_DEPTH - 1):
            conv = nn.Conv2d(inputs, width, 3, padding=1, padding_mode="circular", bias=False)
            layers += [conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        last = nn.Linear(features, classes, bias=False).requires_grad_(False)
        nn.init.normal_(last.weight, std=features**-0.5)
    return nn.Sequential(*layers, pool, nn.Flatten(), last)


def learning_rate(epoch: int, epochs: int) -> float:
    """0.1, divided by 10 at epoch 40 of 80 and again at epoch 60."""
    return 0.1 / 10 ** sum(epoch >= epochs * share for share in (40 / 80, 60 / 80))


def train(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    epochs: int,
    batch_size: int,
    flip: bool,
    seed: int,
) -> Iterator[int]:
    """Train by SGD on the cross-entropy, and yield each epoch's index as it ends."""
    rng = np.random.default_rng(seed)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=5e-4)
    for epoch in range(epochs):
        model.train()
        optimizer.param_groups[0]["lr"] = learning_rate(epoch, epochs)
        # Even batches, because a last one of a few images would upset the batch norm.
        for batch in np.array_split(rng.permutation(len(images)), -(-len(images) // batch_size)):
            inputs = images[batch]
            if flip:
                mirrored = torch.from_numpy(rng.random(len(batch)) < 0.5)
                inputs[mirrored] = inputs[mirrored].flip(3)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels[batch]).backward()
            optimizer.step()
        yield epoch


@torch.no_grad()
def score(model: nn.Module, images: Tensor, labels: Tensor, batch_size: int) -> float:
    """The fraction of the images that the model gets right."""
    model.eval()
    predicted = torch.cat([model(batch).argmax(1) for batch in images.split(batch_size)])
    return int((predicted == labels).sum()) / len(labels)
