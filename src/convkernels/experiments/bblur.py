"""Training a CNN with a box blur before a fixed last layer: Li et al. 2019, section 6.3."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from .._support.checks import MAX_SIDE, whole
from .._support.images import as_images
from .._support.progress import track

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class BlurResult:
    """Test accuracy as a fraction, indexed [radius, repeat, epoch]."""

    radii: tuple[int, ...]
    accuracy: np.ndarray
    flip: bool
    side: int  # the images' longer side

    @property
    def average(self) -> np.ndarray:
        """[radius, repeat]: the mean over the last eighth of the epochs, so 10 of 80."""
        return self.accuracy[..., -max(self.accuracy.shape[2] // 8, 1) :].mean(2)

    @property
    def best(self) -> np.ndarray:
        """[radius, repeat]: the best epoch. The test set picks it, so it is optimistic."""
        return self.accuracy.max(2)

    @property
    def names(self) -> list[str]:
        """The radii, with global average pooling marked."""
        return [f"{c} (GAP)" if _is_global(c, self.side) else str(c) for c in self.radii]

    def plot(self) -> "Figure":
        """The paper's Figure 2. Lines are means over the repeats, and bands their ranges."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(5.2, 3.4), layout="constrained")
        axes = figure.subplots()
        for label, style, values in (
            ("average of the last epochs", "C0o-", 100 * self.average),
            ("best epoch", "C3s--", 100 * self.best),
        ):
            (line,) = axes.plot(self.radii, values.mean(1), style, label=label, markersize=4)
            low, high = values.min(1), values.max(1)
            axes.fill_between(self.radii, low, high, color=line.get_color(), alpha=0.12, lw=0)
        axes.set_xticks(self.radii, self.names)
        axes.set_title(f"{'With' if self.flip else 'Without'} flips")
        axes.set(xlabel="Blur radius c", ylabel="Test accuracy (%)")
        axes.legend(frameon=False)
        return figure


def bblur(
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    radii: Sequence[int] = (0, 4, 8, 12, 16),
    width: int = 128,
    epochs: int = 80,
    repeats: int = 3,
    flip: bool = False,
    batch_size: int = 128,
    seed: int = 0,
    device: str = "cpu",
) -> BlurResult:
    """Train the 10-layer CNN at each radius, and test it after every epoch.

    Parameters
    ----------
    X, X_test : arrays of shape (N, H, W, C)
        Both are standardised per channel, with the mean and deviation of ``X``.
    y, y_test : arrays of shape (N,)
    radii : sequence of int
        A blur as wide as the image stands for global average pooling.
    width, batch_size : int
        The channels of each convolution, and the images of each step. The paper gives neither.
    epochs : int
        Appendix D's schedule is scaled to this length.
    repeats : int
        Within a repeat, all radii start from the same filters and see the same batches.
    flip : bool
        Mirror each training image with probability ½.
    seed : int
    device : str
        PyTorch's name for where to train.
    """
    from ..nn.blur_cnn import blur_cnn, score, train
    from ..nn.tensors import as_batch, as_tensor

    X, X_test = as_images(X, -1), as_images(X_test, -1, "X_test")
    if X.shape[1:] != X_test.shape[1:]:
        raise ValueError(f"X's images are {X.shape[1:]} but X_test's are {X_test.shape[1:]}")
    if np.shape(y) != (len(X),) or np.shape(y_test) != (len(X_test),):
        raise ValueError("y and y_test must each hold one label for every image")
    radii = tuple(sorted({whole("a radius", radius, 0, MAX_SIDE) for radius in radii}))
    if not radii:
        raise ValueError("radii must hold at least one radius")
    width, batch_size = whole("width", width, 1), whole("batch_size", batch_size, 1)
    epochs, repeats = whole("epochs", epochs, 1), whole("repeats", repeats, 1)
    seeds = np.random.SeedSequence(whole("seed", seed, 0)).generate_state(repeats).tolist()

    classes, codes = np.unique(np.concatenate([y, y_test]), return_inverse=True)
    labels, test_labels = as_tensor(codes, device).split([len(X), len(X_test)])
    images, test_images = as_batch(X, device), as_batch(X_test, device)
    mean, std = images.mean((0, 2, 3), keepdim=True), images.std((0, 2, 3), keepdim=True)
    for batch in (images, test_images):
        batch.sub_(mean).div_(std.where(std > 0, 1))

    side = max(X.shape[1:3])
    accuracy = np.empty((len(radii), repeats, epochs))
    with track("Training", accuracy.size) as advance:
        for (row, radius), (repeat, start) in product(enumerate(radii), enumerate(seeds)):
            blur = None if _is_global(radius, side) else radius
            model = blur_cnn(X.shape[1:], len(classes), width, blur, start).to(device)
            for epoch in train(model, images, labels, epochs, batch_size, flip, start):
                accuracy[row, repeat, epoch] = score(model, test_images, test_labels, batch_size)
                advance(1)
    return BlurResult(radii, accuracy, flip, side)


def _is_global(radius: int, side: int) -> bool:
    """On an even side no circular blur weighs all pixels alike, so the widest stands for that."""
    return 2 * radius + 1 >= side
