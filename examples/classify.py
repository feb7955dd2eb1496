"""Classify Fashion-MNIST from 300 examples, and draw some predictions as predictions.png."""

from matplotlib.figure import Figure

import convkernels as ck
from convkernels import data

fashion = data.sample()
train, test = fashion.train[:300], fashion.test[:12]

model = ck.KernelClassifier(ck.presets.lap_net(depth=3, radius=1))
model.fit(train.images, train.labels)
chances = model.predict_proba(test.images)

figure = Figure(figsize=(12, 1.5), layout="tight")
for axes, image, label, row in zip(
    figure.subplots(1, 12), test.images, test.labels, chances, strict=True
):
    guess = model.classes_[row.argmax()]
    axes.imshow(image, cmap="gray_r")
    axes.set_axis_off()
    title = f"{fashion.class_names[guess]}\n{row.max():.0%}"
    axes.set_title(title, fontsize=11, color="black" if guess == label else "crimson")
figure.savefig("predictions.png", dpi=100)
print(f"{model.score(test.images, test.labels):.0%} right; see predictions.png")
