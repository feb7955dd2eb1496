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


FUNCTIONS = {"tanh": np.tanh, "silu": lambda u: u / (1 + np.exp(-u))}


def _network(entries):
    """As in a network file, except that an `Elementwise` layer's function is given by its name."""
    return ck.Sequential(
        *(
            ck.Elementwise(FUNCTIONS[entry[1]["function"]])
            if entry[0] == "Elementwise"
            else ck.from_json(json.dumps([entry]))[0]
            for entry in entries
        )
    )


def _case(entry):
    n = np.prod(entry["shape"])
    i = np.arange(1, n + 1)
    images = np.sin(entry["seed"] * i**2 / n + 0.37 * i).reshape(entry["shape"])
    expected = {kind: np.array(entry[kind]) for kind in ("nngp", "ntk") if kind in entry}
    return Case(_network(entry["network"]), images, expected)


def _cases(file):
    entries = json.loads((Path(__file__).parent / "fixtures" / file).read_text())
    return {name: _case(entry) for name, entry in entries.items()}


CASES = _cases("peer_values.json")
LAYER_CASES = _cases("peer_layers.json")  # one for each of the less usual layers and shapes
# Each is compiled in one dtype, to save time. The random networks have both.
DTYPES = {name: "float64" if name in ("silu", "standard") else "float32" for name in LAYER_CASES}


def relative_error(actual, expected):
    """The largest error of a symmetric matrix, relative to sqrt(K(x,x)·K(z,z))."""
    root = np.sqrt(np.diag(expected))
    scale = np.outer(root, root)
    return np.max(np.abs(actual - expected) / np.where(scale > 0, scale, 1))
