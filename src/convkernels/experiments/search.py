"""The random search over networks of Garriga-Alonso et al. 2019, scored on validation images."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._support.files import replacing
from .._support.progress import track
from .._support.runtime import Runtime
from ..data import Split
from ..exact.gram.evaluator import OutOfRange
from ..exact.gram.fingerprint import of_array
from ..exact.network_file import decode, encode
from ..exact.plan import make_plan
from ..layers import Conv, Dense, Erf, Layer, ReLU, Residual, Sequential, as_sequential
from ..learning.fitting import Job, Request
from ..learning.tasks import Classes
from .protocols import poster_protocol
from .scoring import accuracies

FORMAT = "convkernels-search"
VERSION = 1


@dataclass(frozen=True)
class Trial:
    """One network of a random search, and how it fared."""

    network: Layer
    accuracy: float | None  # on the validation images
    failure: str | None = None  # why there is no accuracy


def draw_network(seed: int, index: int, image_shape: tuple[int, ...], skips: bool) -> Sequential:
    """The ``index``-th network of a search. Draws that do not fit the images are made again."""
    rng = np.random.default_rng([seed, index])
    while True:
        weight_var, bias_var = round(rng.uniform(0.5, 8.5), 2), round(rng.uniform(0.2, 8.2), 2)
        activation = (ReLU(), Erf())[rng.integers(2)]
        size, stride = (
            (rng.integers(3, 7), 1) if skips else (rng.integers(3, 8), rng.integers(1, 4))
        )
        padding = "same" if skips else ("same", "valid")[rng.integers(2)]
        # The poster's weight variance is for each tap.
        conv = Conv(int(size), int(stride), padding, 1, round(weight_var * size**2, 2), bias_var)
        block: list[Layer] = [conv, activation]
        if skips:
            depth, span = int(rng.integers(4, 16)), int(rng.integers(1, 3))
            count = (depth - 1) // span
            layers = [Residual(block * span)] * count + block * (depth - count * span)
        else:
            layers = block * int(rng.integers(2, 9))
        network = Sequential(*layers, Dense(weight_var, bias_var))
        try:
            make_plan((network,), image_shape)
        except ValueError:  # a valid convolution ran out of pixels
            continue
        return network


def outline(network: Layer) -> str:
    """A drawn network in one line."""
    *layers, conv, activation, _ = as_sequential(network)
    assert isinstance(conv, Conv)
    assert isinstance(conv.size, int)
    depth = 1 + sum(len(part.body) if isinstance(part, Residual) else 1 for part in layers) // 2
    spans = [len(part.body) // 2 for part in layers if isinstance(part, Residual)]
    shape = f"skip {spans[0]}" if spans else f"stride {conv.stride}, {conv.padding}"
    return (
        f"{type(activation).__name__}, {depth} layers of {conv.size}×{conv.size}, {shape}, "
        f"σw² {conv.weight_var / conv.size**2:.2f}, σb² {conv.bias_var:.2f}"
    )


def search(
    train: Split, validation: Split, networks: Sequence[Layer], log: Path, runtime: Runtime
) -> list[Trial]:
    """Score each network with the poster's protocol, and return them best first.

    Each score is saved in ``log`` as it is found, and is not computed again.
    """
    data = [_fingerprint(train), _fingerprint(validation)]
    done, examples = _read(log, data), Classes.encode(train.labels)
    pending = [network for network in dict.fromkeys(networks) if network not in done]
    with track("Trials", len(pending)) as advance:
        for network in pending:
            request = poster_protocol(Request(network), train.images, validation.images)
            try:
                job = Job(request, train.images, examples, runtime, validation.images)
                ((accuracy, _),) = accuracies(job, validation.labels)
                done[network] = Trial(network, accuracy)
            except OutOfRange as error:
                done[network] = Trial(network, None, str(error))
            _write(log, data, list(done.values()))
            advance(1)
    return sorted(
        (done[network] for network in dict.fromkeys(networks)), key=lambda t: -(t.accuracy or 0)
    )


def _fingerprint(split: Split) -> list[str]:
    classes = np.unique(split.known_labels, return_inverse=True)[1]
    return [of_array(array)["sha256"] for array in (split.images, classes)]


def _write(log: Path, data: list[list[str]], trials: list[Trial]) -> None:
    entries = [vars(trial) | {"network": encode(trial.network)} for trial in trials]
    with replacing(log) as temporary:
        document = {"format": FORMAT, "version": VERSION, "data": data, "trials": entries}
        temporary.write_text(json.dumps(document) + "\n")


def _read(log: Path, data: list[list[str]]) -> dict[Layer, Trial]:
    if not log.exists():
        return {}
    try:
        document = json.loads(log.read_bytes())
        if (document["format"], document["version"]) != (FORMAT, VERSION):
            problem = f"is not a search's log of version {VERSION}; upgrade convkernels"
        elif document["data"] != data:
            problem = "is a search on other images or another split; use another folder"
        else:
            trials = [Trial(**e | {"network": decode(e["network"])}) for e in document["trials"]]
            return {trial.network: trial for trial in trials}
    except (ValueError, LookupError, TypeError):
        problem = "is damaged, or is not a search's log; use another folder"
    raise ValueError(f"{log} {problem}")
