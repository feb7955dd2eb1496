"""Distil MNIST into ten images, one for each digit, by gradient descent through the kernel.

    python benchmarks/distillation.py [DATA] [--steps N] [--test]

The labels stay fixed, and the loss is the cross-entropy of kernel ridge regression's scores. Of the
training images, a random 5,000 validate and the rest are distilled. `--test` scores the test set.
"""

import argparse
import time

import torch
from torch.nn.functional import cross_entropy

import convkernels as ck
from convkernels import data, nn

BATCH, RATE, RIDGE, SHARPNESS, VALIDATION = 512, 0.05, 1e-3, 20.0, 5_000
NETWORK = ck.presets.lap_net(3, gamma=0.1, channels=1)
TARGETS = torch.eye(10) - 0.1


def scores(support, images):
    """Kernel ridge regression on the support images."""
    own = nn.kernel(NETWORK, support, kind="ntk", normalize=True) + RIDGE * torch.eye(10)
    across = nn.kernel(NETWORK, images, support, kind="ntk", normalize=True)
    return across @ torch.linalg.solve(own, TARGETS)


def tensors(split):
    return torch.tensor(split.images).float() / 255, torch.tensor(split.labels).long()


def accuracy(support, images, labels):
    return f"{(scores(support.detach(), images).argmax(1) == labels).float().mean():.2%}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="?", default="mnist")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    start = time.perf_counter()
    mnist = data.load(arguments.data)
    generator = torch.Generator().manual_seed(0)
    images, labels = tensors(mnist.train)
    order = torch.randperm(len(images), generator=generator)  # MNIST's last images are easier
    validation = images[order[:VALIDATION]], labels[order[:VALIDATION]]
    images, labels = images[order[VALIDATION:]], labels[order[VALIDATION:]]

    support = torch.stack([images[labels == k].mean(0) for k in range(10)]).requires_grad_()
    print(f"The ten class means: {accuracy(support, *validation)} on the validation images")
    optimiser = torch.optim.Adam([support], lr=RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, arguments.steps)
    for batch in torch.randint(len(images), (arguments.steps, BATCH), generator=generator):
        optimiser.zero_grad()
        cross_entropy(SHARPNESS * scores(support, images[batch]), labels[batch]).backward()
        optimiser.step()
        schedule.step()
    print(f"The ten distilled images: {accuracy(support, *validation)} on the validation images")
    if arguments.test:
        print(
            f"The ten distilled images: {accuracy(support, *tensors(mnist.test))} on the test set"
        )
    print(
        f"{time.perf_counter() - start:.0f} s, and {time.process_time():.0f} s of CPU time in all"
    )


if __name__ == "__main__":
    main()
