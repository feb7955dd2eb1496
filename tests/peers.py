"""Gram matrices that Neural Tangents 0.6.5 and cnn-gp gave in float64, and how to compare."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

import convkernels as ck

# Relative to sqrt(K(x,x)·K(z,z)). The NTK's are wider because arccos is singular at ρ = 1.
TOLERANCE = {
    ("float32", "nngp"): 1e-5,
    ("float32", "ntk"): 5e-4,
    ("float64", "nngp"): 1e-10,
    ("float64", "ntk"): 1e-6,
}


class Case(NamedTuple):
    network: ck.Layer
    images: np.ndarray
    expected: dict


def _case(entry):
    n = np.prod(entry["shape"])
    i = np.arange(1, n + 1)
    images = np.sin(entry["seed"] * i**2 / n + 0.37 * i).reshape(entry["shape"])
    expected = {kind: np.array(entry[kind]) for kind in ("nngp", "ntk") if kind in entry}
    return Case(ck.from_json(json.dumps(entry["network"])), images, expected)


_ENTRIES = json.loads((Path(__file__).parent / "fixtures" / "peer_values.json").read_text())
CASES = {name: _case(entry) for name, entry in _ENTRIES.items()}


def relative_error(actual, expected):
    """The largest error of a symmetric matrix, relative to sqrt(K(x,x)·K(z,z))."""
    root = np.sqrt(np.diag(expected))
    scale = np.outer(root, root)
    return np.max(np.abs(actual - expected) / np.where(scale > 0, scale, 1))
