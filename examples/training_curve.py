"""Train a finite network beside its infinite limit's prediction; draws training_curve.png."""

import numpy as np
import torch
from matplotlib.figure import Figure

import convkernels as ck
from convkernels import data, nn

WIDTH, RATE, STEPS, TRAINING = 256, 1.0, 60, 32

pictures = data.sample().train[:64]  # half to train on, and half to test
images = pictures.images[:, ::2, ::2].transpose(0, 3, 1, 2) / 255
targets = np.where(np.isin(pictures.labels, (5, 7, 9)), 1.0, -1.0)  # footwear or not
network = ck.Sequential(ck.Conv(4, stride=2, weight_var=2.0, bias_var=0.1), ck.ReLU(), ck.Dense())

model = nn.finite(network, (14, 14, 1), WIDTH, seed=0)
optimiser = torch.optim.SGD(model.parameters(), lr=RATE)
inputs, outputs = torch.tensor(images).float(), []
start = model(inputs).detach()  # without its random start, one network follows the ensemble's mean
for _ in range(STEPS):
    output = (model(inputs) - start)[:, 0]
    outputs.append(output.detach().numpy())
    optimiser.zero_grad()
    ((output - torch.tensor(targets))[:TRAINING].square().mean() / 2).backward()
    optimiser.step()

times = RATE * np.arange(STEPS)
predicted = (
    ck.GradientFlow(network).fit(images[:TRAINING], targets[:TRAINING]).predict(images, times)
)

figure = Figure(figsize=(6, 4), layout="tight")
axes = figure.subplots()
for name, part, colour in (("train", np.s_[:TRAINING], "C0"), ("test", np.s_[TRAINING:], "C1")):
    finite, infinite = (((f - targets) ** 2)[:, part].mean(1) / 2 for f in (outputs, predicted))
    axes.semilogy(times, finite, colour, label=f"{name}, width {WIDTH}")
    axes.semilogy(times, infinite, colour + "--", label=f"{name}, predicted")
    print(f"{name} loss: from {finite[0]:.3f} to {finite[-1]:.4f}, predicted {infinite[-1]:.4f}")
axes.set(xlabel="time: rate × steps", ylabel="half the mean squared error")
axes.legend()
figure.savefig("training_curve.png", dpi=100)
