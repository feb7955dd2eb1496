"""Distil 300 pictures into ten, by gradient descent through the kernel; draws distilled.png."""

import torch
from matplotlib.figure import Figure

import convkernels as ck
from convkernels import data, nn

STEPS = 15  # more steps and more pictures do better

fashion = data.sample()
train, test = fashion.train[:300], fashion.test[:500]
images, labels = torch.tensor(train.images / 255).float(), torch.tensor(train.labels).long()
network = ck.Sequential(ck.Conv(4, stride=2, weight_var=2.0, bias_var=0.01), ck.ReLU(), ck.Dense())
targets = torch.eye(10) - 0.1


def scores(support, others):
    """Kernel ridge regression on the ten pictures."""
    own = nn.kernel(network, support, kind="ntk", normalize=True) + 1e-3 * torch.eye(10)
    across = nn.kernel(network, others, support, kind="ntk", normalize=True)
    return across @ torch.linalg.solve(own, targets)


def accuracy(support):
    return (
        scores(support, torch.tensor(test.images) / 255).argmax(1).numpy() == test.labels
    ).mean()


first = torch.stack([images[labels == k][0] for k in range(10)])
support = first.clone().requires_grad_()
optimiser = torch.optim.Adam([support], lr=0.08)
for _ in range(STEPS):
    optimiser.zero_grad()
    (scores(support, images) - targets[labels]).square().mean().backward()
    optimiser.step()
print(f"ten real pictures: {accuracy(first):.1%}; ten distilled: {accuracy(support):.1%}")

figure = Figure(figsize=(10, 1.3), layout="tight")
for axes, image, name in zip(figure.subplots(1, 10), support, fashion.class_names, strict=True):
    axes.imshow(image.detach().numpy(), cmap="gray_r")
    axes.set_axis_off()
    axes.set_title(name, fontsize=10)
figure.savefig("distilled.png", dpi=100)
