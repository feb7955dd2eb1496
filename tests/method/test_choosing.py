import numpy as np
import pytest

from convkernels.method.choosing import affordable, choose
from convkernels.method.options import Options
from convkernels.runtime import Runtime
from convkernels.solve import PLAIN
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
    found = affordable(Options(), count, shape)
    radii = tuple(each.radius for each in found)
    assert (found[0].size, found[0].patches, found[0].step, radii) == expected


@pytest.mark.parametrize("given", [{"radius": 3}, {"radius": 1}, {"step": 8}])
def test_a_default_never_turns_the_pooling_off(given):
    found = affordable(Options(size=(32, 32), **given), 6000, (32, 32, 3))
    assert all(each.radius >= each.step for each in found)


def test_dropping_the_pooling_is_said():
    images = np.broadcast_to(np.uint8(0), (200, 200, 200, 1))
    with pytest.warns(UserWarning, match="pooling would take too long"):
        chosen = choose(Options(size=(200, 200)), images, None, PLAIN, Runtime())
    assert chosen.radius == 0


def test_the_posters_scale_is_one_for_all_the_splits():
    poster, dark = Options(protocol="poster"), X // 255
    assert poster.method(dark, X).rescale == 1 / 255
    assert poster.method(X / 255, X / 255).rescale == 1
    for splits in ([X / 255, X], [X, X / 255]):
        with pytest.raises(ValueError, match="one scale"):
            poster.method(*splits)
