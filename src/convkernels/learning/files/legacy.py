"""Versions 1 and 2 of the model file, and version 1 of the store of features, as today's types.

Version 2's "auto" had other features. They are a `Block` and a description like any other, and are
stored as such if the model is saved again.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._support.archive import Arrays
from ..._support.symmetry import GROUPS, group_name, unview, view
from ...data import resize
from ...exact import network_file
from ...exact.backends.arrays import pool, to_host
from ...exact.gram import KernelSpec
from ...exact.plan.geometry import pool_matrix
from ...exact.preprocessing import ZCA, LocalZCA, PatchFeatures, Preprocessing
from ...features import Block, Pictures, Stage, steps
from ...features.descriptions import statistics
from ...features.maps import FeatureMap, NetworkFeatures
from ...features.novelty import MemoryBank
from ...features.pictures import spread
from ...layers import GaussianPool
from ..kernels import Exact, Gaussian, Kernel, Linear, Part
from ..model import Calibration, Examples, Intake, Method, Model
from ..tasks import Classes, Values

_SHARPNESS, _POOL_WIDTH = 0.25, 0.7  # version 2 did not store these
_STEPS = {each.__name__: each for each in steps.Step.__subclasses__()}


@dataclass(frozen=True, eq=False)
class PooledRoots(Block):
    """The roots of each landmark's pooled kernel, and then a linear mix of them."""

    features: NetworkFeatures  # to a grid of pooled kernels, flattened
    mix: np.ndarray
    cells: int

    def __str__(self) -> str:
        return "{} in {}×{} cells".format(self.source, *map(len, self._pools()))

    @property
    def source(self) -> str:
        kind = "whitened" if self.features.preprocessing.whitening else "plain"
        return "{}×{} {}".format(*self.size, kind)

    @property
    def size(self) -> tuple[int, int]:
        return self.features.map.image_shape[0], self.features.map.image_shape[1]

    @property
    def width(self) -> int:
        return math.prod(map(len, self._pools())) * self.mix.shape[1]

    def __call__(self, pictures: Pictures) -> Any:
        rows = (self.roots(pictures) @ self.mix).reshape(len(pictures), -1)
        return pictures.renderer.upload(rows)

    def roots(self, pictures: Pictures) -> np.ndarray:
        if not isinstance(pictures.images, np.ndarray):  # they are being traced
            raise ValueError("an 'auto' model of format 2 cannot be exported; fit it again")
        grids = _grids(self.features, resize(pictures.images, self.size), pictures)
        rows, cols = (matrix.astype(grids.dtype) for matrix in self._pools())
        return np.sqrt(pool(np, rows, cols, grids))

    def attribute(self, pictures: Pictures, slopes: np.ndarray) -> np.ndarray:
        """Each root √t is t / √t, and each t is a sum over places and views."""
        roots, whole = self.roots(pictures), self.features.map
        slopes = slopes.reshape(*roots.shape[:3], -1) @ self.mix.T / np.where(roots > 0, roots, 1)
        slopes = pool(np, self._pools()[0].T, self._pools()[1].T, slopes)
        embed: Any = whole.steps[-2]
        if embed.pool:
            slopes = pool(np, embed.pool.rows.T, embed.pool.cols.T, slopes)
        embed = replace(embed, pool=None, shape=(*embed.inputs[:2], embed.shape[2]))
        ending = embed, steps.Flatten((1, 1, math.prod(embed.shape)))
        unpooled = replace(whole, steps=(*whole.steps[:-2], *ending), symmetry="none")
        features, views = replace(self.features, map=unpooled), GROUPS[whole.symmetry]
        images = resize(pictures.images, self.size)
        seen = (np.sum(slopes * _grids(features, view(images, v), pictures), axis=3) for v in views)
        return np.mean(
            [spread(unview(x, v), pictures.size) for v, x in zip(views, seen, strict=True)], 0
        )

    def _pools(self) -> tuple[np.ndarray, np.ndarray]:
        height, width, _ = self.features.map.steps[-2].shape
        if (stride := math.ceil(max(height, width) / self.cells)) == 1:
            return np.eye(height), np.eye(width)
        layer = GaussianPool(stride, _POOL_WIDTH)
        return pool_matrix(layer, height), pool_matrix(layer, width)


def _grids(features: NetworkFeatures, images: np.ndarray, like: Pictures) -> np.ndarray:
    rows = features(Pictures(images, like.runtime).on(like.renderer))
    return to_host(rows).reshape(-1, *features.map.steps[-2].shape)


@dataclass(frozen=True, eq=False)
class RootsOverview(Stage):
    """What version 2 compared for `unfamiliar`."""

    blocks: tuple[PooledRoots, ...]
    contrast: float

    def __call__(self, pictures: Pictures) -> np.ndarray:
        roots = np.concatenate([block.roots(pictures)[:, 0, 0] for block in self.blocks], axis=1)
        others = statistics(resize(pictures.images, self.blocks[-1].size), self.contrast)
        return np.concatenate([np.log(roots.astype(float) + 1e-3), others], axis=1)[:, None, None]


def model(header: dict[str, Any], arrays: Arrays) -> Model:
    if header["version"] == 1:
        _upgrade(header, arrays)
    given = {name: _decoded(value, arrays) for name, value in header["parameters"].items()}
    fitted, weights, offset = header["fitted"], arrays["weights"], arrays["offset"]
    network, symmetry = network_file.decode(header["network"]), header["symmetry"]
    settings = (header["kind"],), (symmetry,), header["normalize"], header["dtype"]
    shape, automatic = tuple(fitted["image_shape"]), given["effort"] is not None
    given = {"flip": symmetry == "mirror", "symmetry": None} | given
    given |= {"network": network, "kind": header["kind"], "normalize": settings[2]}
    given |= {"dtype": settings[3]} | (
        {} if symmetry in ("none", "mirror") else {"symmetry": symmetry}
    )

    kernel: Kernel
    points: np.ndarray | None
    if "parts" in header:
        kernel, points = _blend(header, arrays)
    else:
        learned = _preprocessing(header, arrays)
        spec, points = KernelSpec((network,), *settings, learned.features), arrays.get("images")
        given["whitening"] = learned.whitening and replace(learned.whitening, matrix=None)
        given["features"] = learned.features and replace(learned.features, filters=None)
        if given["rank"] is None:
            kernel = Exact(spec, learned)
        else:
            own = _decoded(header["steps"], arrays), symmetry, *settings[2:]
            features = NetworkFeatures(learned, FeatureMap(shape, learned.features, *own))
            kernel = Linear(spec, given["rank"], features)
    if automatic:  # fitting again chooses again
        given |= dict.fromkeys(("rank", "components", "whitening", "alpha")) | {"network": "auto"}
    if arrays.get("classes") is None and header["estimator"] == "KernelClassifier":
        raise ValueError("it has no classes")
    names = fitted["class_names"] and tuple(fitted["class_names"])
    examples = Examples(
        task=Classes(arrays["classes"], names)
        if "classes" in arrays
        else Values(fitted["flat_targets"]),
        targets=arrays.get("targets", weights[:0]) + offset,
        weights=arrays.get("sample_weights"),
        named=arrays.get("groups"),
        names=arrays.get("names"),
    )
    centred = automatic or bool(offset.any())
    return Model(
        method=Method(kernel, fitted["alpha"], centred, automatic, arrays.get("allowance")),
        intake=Intake(
            shape, fitted["peak"], fitted["eight_bits"], automatic or bool(given["size"])
        ),
        examples=examples,
        points=points,
        weights=weights,
        offset=offset,
        **{name: fitted[name] for name in ("jitter", "residual")},
        calibration=Calibration(temperature=fitted["temperature"]),
        typical_error=arrays.get("typical_error"),
        memory_bank=_watch(header["lookout"], arrays) if "lookout" in header else None,
        thumbnails=arrays.get("thumbnails"),
        parameters=given,
    )


def store_method(header: dict[str, Any], arrays: Arrays, plan: Kernel | None) -> Method:
    """The store held a named network's steps, and `plan` has the rest."""
    assert isinstance(plan, Linear)
    learned = _preprocessing(header, arrays)
    own = {"steps": _decoded(header["steps"], arrays), "features": learned.features}
    return Method(
        replace(plan, features=NetworkFeatures(learned, replace(plan.features.map, **own))), 0
    )


def _upgrade(header: dict[str, Any], arrays: Arrays) -> None:
    header["symmetry"], images = group_name(header["flip"]), arrays["images"]
    header["parameters"] |= {"rank": None, "components": None, "seed": 0, "effort": None}
    header["fitted"] |= {"image_shape": images.shape[1:], "peak": float(images.max())}
    header["fitted"]["eight_bits"] = images.dtype == np.uint8
    arrays["offset"] = np.zeros(arrays["weights"].shape[1])


def _blend(header: dict[str, Any], arrays: Arrays) -> tuple[Gaussian, np.ndarray]:
    scales, parts, vectors = [_scale(each, arrays) for each in header["scales"]], [], []
    for scale, cells, normalize, mean, size, training in _decoded(header["parts"], arrays):
        block, share = replace(scales[scale], cells=cells), 1 / len(header["parts"])
        parts.append(Part(block, normalize, mean, size, share, _SHARPNESS))
        vectors.append(training.astype(mean.dtype))
    kernel = Gaussian(tuple(parts), header["symmetry"])
    points = np.empty(len(vectors[0]), kernel.record)
    for index, part in enumerate(parts):
        points[str(index)] = part.points(vectors[index])
    return kernel, points


def _watch(header: dict[str, Any], arrays: Arrays) -> MemoryBank:
    contrast, mean, whitening, known, unit = _decoded(header["values"], arrays)
    blocks = tuple(_scale(each, arrays) for each in header["scales"])
    return MemoryBank(RootsOverview(blocks, contrast), mean, whitening, known, 0.0, unit)


def _scale(header: dict[str, Any], arrays: Arrays) -> PooledRoots:
    own = {name: _decoded(each, arrays) for name, each in header["arrays"].items()}
    (shape, symmetry, dtype), learned = header["map"], _decoded(header["steps"], arrays)
    cut = FeatureMap(tuple(shape), None, learned, symmetry, False, dtype)
    return PooledRoots(NetworkFeatures(_preprocessing(header, own), cut), own["mix"], 1)


def _preprocessing(header: dict[str, Any], arrays: Arrays) -> Preprocessing:
    whitening = header["whitening"] and ZCA(*header["whitening"])
    if "local_whitening" in header:
        whitening = LocalZCA(*header["local_whitening"])
    features = header["features"] and PatchFeatures(*header["features"])
    return Preprocessing(
        arrays["mean"],
        arrays["deviation"],
        whitening and replace(whitening, matrix=arrays["whitening"]),
        features and replace(features, filters=arrays["filters"]),
    )


def _decoded(value: Any, arrays: Arrays) -> Any:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"step": name, **own}:
            known = {str(key): _decoded(x, arrays) for key, x in own.items() if key != "rounded"}
            return _STEPS[name](**known)
        case list():
            return tuple(_decoded(each, arrays) for each in value)
    return value
