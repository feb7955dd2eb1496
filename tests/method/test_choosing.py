import numpy as np
import pytest

from convkernels.data import Split
from convkernels.method.choosing import affordable, choose
from convkernels.method.options import from_options
from convkernels.runtime import Runtime
from tests.samples import X


@pytest.mark.parametrize(
    ("count", "shape", "expected"),
    [
        (500, (32, 32, 3), ((16, 16), 16, 1, (2, 6))),
        (3000, (28, 28, 1), ((16, 16), 16, 2, (2, 6))),
        (20_000, (28, 28, 1), ((28, 28), 0, 1, (0,))),
        (500, (8, 8, 1), ((8, 8), 0, 1, (1, 3))),
        (100, (100, 400, 3), ((8, 32), 0, 1, (4, 12))),
    ],
)
def test_defaults_get_cheaper_as_the_data_grows(count, shape, expected):
    size, chosen, radii = affordable(count, shape)
    assert (size, chosen["patches"], chosen["step"], radii) == expected


@pytest.mark.parametrize("given", [{"radius": 3}, {"radius": 1}, {"step": 8}])
def test_a_default_never_turns_the_pooling_off(given):
    _, chosen, radii = affordable(6000, (32, 32, 3), keep_size=True, **given)
    assert min(radii) >= chosen["step"]


def test_dropping_the_pooling_is_said():
    images = np.broadcast_to(np.uint8(0), (200, 200, 200, 1))
    train = Split(images, np.arange(200) % 2, np.arange(200))
    with pytest.warns(UserWarning, match="pooling would take too long"):
        _, chosen = choose(train, [images], Runtime(), keep_size=True, trial=False)
    assert chosen["radius"] == 0


def test_the_posters_scale_is_one_for_all_the_splits():
    dark = X // 255
    assert from_options([dark, X], protocol="poster").rescale == 1 / 255
    assert from_options([X / 255, X / 255], protocol="poster").rescale == 1
    for splits in ([X / 255, X], [X, X / 255]):
        with pytest.raises(ValueError, match="one scale"):
            from_options(splits, protocol="poster")
