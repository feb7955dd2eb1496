"""Finite networks approaching their Gaussian process: the figure of Garriga-Alonso et al. 2019."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import kstest, norm

from .._support.checks import whole
from .._support.images import as_images
from .._support.progress import track
from ..layers import Layer
from ..presets import resnet_gp

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_REACH = 4.0  # how many standard deviations the density and quantile plots show


@dataclass(frozen=True, eq=False)
class ConvergenceResult:
    """Outputs of random networks, indexed [width, sample, image], and the limit's covariance."""

    widths: tuple[int, ...]
    samples: np.ndarray
    kernel: np.ndarray

    @property
    def covariance(self) -> np.ndarray:
        """[width, image, image], about the known mean of 0."""
        return self.samples.swapaxes(1, 2) @ self.samples / self.samples.shape[1]

    @property
    def covariance_error(self) -> np.ndarray:
        """For each width, the distance from the kernel as a fraction of its Frobenius norm."""
        distance = np.linalg.norm(self.covariance - self.kernel, axis=(1, 2))
        return distance / np.linalg.norm(self.kernel)

    @property
    def ks_distance(self) -> np.ndarray:
        """For each width, the Kolmogorov–Smirnov distance from the limit, on the first image."""
        return np.array([kstest(scores, norm.cdf).statistic for scores in self._scores])

    @property
    def _scores(self) -> np.ndarray:
        """[width, sample]: the outputs on the first image, standard normal in the limit."""
        return self.samples[:, :, 0] / np.sqrt(self.kernel[0, 0])

    def plot(self) -> "Figure":
        """A column for each width, with rows for the density, the quantiles and the moments."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(0.8 + 2.1 * len(self.widths), 6.6), layout="constrained")
        columns = figure.subplots(3, len(self.widths), sharex="row", sharey="row", squeeze=False).T
        for axes, width, scores, covariance in zip(
            columns, self.widths, self._scores, self.covariance, strict=True
        ):
            axes[0].set_title(f"{width} channels")
            _plot_density(axes[0], scores)
            _plot_quantiles(axes[1], scores)
            _plot_moments(axes[2], covariance, self.kernel)
        labels = ("Density", "Sampled quantile", "Sampled moment")
        for axes, label in zip(columns[0], labels, strict=True):
            axes.set_ylabel(label)
        for axes in columns[-1, ::2]:
            axes.legend(frameon=False, fontsize="small", loc="upper left")
        return figure


def convergence(
    X: Any,
    network: Layer | None = None,
    *,
    widths: Sequence[int] = (3, 10, 30, 100),
    networks: int = 1000,
    outputs: int = 50,
    seed: int = 0,
    device: str = "cpu",
) -> ConvergenceResult:
    """Sample the outputs of finite networks, to compare with the NNGP kernel.

    Parameters
    ----------
    X : array of shape (N, H, W, C)
        Taken as it is. The poster uses 100 images.
    network : Layer, optional
        By default the 32-layer ResNet.
    widths : sequence of int
        The channels of the first layer. Each strided convolution multiplies them by its stride.
    networks, outputs : int
        Each width gets this many random networks, and each network this many outputs. Every output
        is an exact sample and almost free, but those of one network aren't independent.
    seed : int
    device : str
        PyTorch's name for where to run the networks.
    """
    from ..exact.gram import kernel
    from ..nn import finite
    from ..nn.tensors import as_batch

    X = as_images(X, -1)
    network = resnet_gp() if network is None else network
    widths = tuple(sorted({whole("a width", width, 1) for width in widths}))
    if not widths:
        raise ValueError("widths must hold at least one width")
    networks, outputs = whole("networks", networks, 1), whole("outputs", outputs, 1)
    seeds = np.random.SeedSequence(whole("seed", seed, 0)).generate_state(networks * len(widths))
    images = as_batch(X, device)

    limit = kernel(network, X, dtype="float64", channel_axis=-1)
    if limit[0, 0] == 0:
        raise ValueError("the network's output on the first image is always 0; start with another")
    samples = np.empty((len(widths), networks, outputs, len(X)))
    with track("Sampling networks", networks) as advance:
        for index, starts in enumerate(seeds.reshape(networks, -1)):
            for row, (width, start) in enumerate(zip(widths, starts, strict=True)):
                twin = finite(network, X.shape[1:], width, outputs, widen=True, seed=start)
                samples[row, index] = twin.requires_grad_(False).to(device)(images).T.cpu().numpy()
            advance(1)
    return ConvergenceResult(widths, samples.reshape(len(widths), -1, len(X)), limit)


def _plot_density(axes: "Axes", scores: np.ndarray) -> None:
    edges = np.linspace(-_REACH, _REACH, 42)
    # Not density=True, which would share out the mass that lies beyond the edges.
    density = np.histogram(scores, edges)[0] / (len(scores) * np.diff(edges))
    axes.stairs(density, edges, fill=True, alpha=0.6, label="finite")
    axes.plot(line := np.linspace(-_REACH, _REACH, 200), norm.pdf(line), "k", lw=1, label="limit")
    axes.set_xlabel("Output / limit's deviation")


def _plot_quantiles(axes: "Axes", scores: np.ndarray) -> None:
    limit = np.linspace(-1, 1, 41) * norm.isf(0.5 / len(scores))
    axes.plot(limit, np.quantile(scores, norm.cdf(limit)), ".", markersize=4)
    axes.axline((0, 0), slope=1, color="k", lw=1)
    axes.set(xlabel="Limit's quantile", ylim=(-1.5 * _REACH, 1.5 * _REACH))


def _plot_moments(axes: "Axes", covariance: np.ndarray, kernel: np.ndarray) -> None:
    above, unit = np.triu_indices(len(kernel), 1), kernel.diagonal().mean()
    axes.plot(kernel[above] / unit, covariance[above] / unit, ".", markersize=4, label="covariance")
    axes.plot(kernel.diagonal() / unit, covariance.diagonal() / unit, "C1.", label="variance")
    axes.axline((1, 1), slope=1, color="k", lw=1)
    axes.set_xlabel("Kernel / its mean variance")
