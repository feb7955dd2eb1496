import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from convkernels.cli import app
from convkernels.experiments.bblur import bblur as train_blurred
from convkernels.experiments.convergence import convergence as sample_networks

X = np.random.default_rng(0).integers(0, 256, (40, 6, 6, 3), dtype=np.uint8)
Y = np.arange(40) % 3


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x_train=X[:10], y_train=Y[:10], x_test=X[10:], y_test=Y[10:])
    np.save("images.npy", X)
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False).stdout


def test_convergence_prints_the_experiments_numbers(run):
    line = "convergence images.npy --images 2 --widths 2,4 --networks 2 --seed 1"
    expected = sample_networks(X[:2] / 255, widths=[2, 4], networks=2, seed=1)
    printed = json.loads(run(f"{line} --json"))
    assert printed["covariance_error"] == pytest.approx(expected.covariance_error, rel=1e-3)
    assert run(line).splitlines()[3].split()[:2] == ["4", f"{expected.ks_distance[1]:.3f}"]


def test_bblur_prints_the_experiments_numbers_and_saves_its_figure(run):
    line = "bblur data.npz --train 8 --test 25 --radii 3 --width 4 --epochs 2 --repeats 1 --flip"
    data = X[:8], Y[:8], X[10:35], Y[10:35]
    expected = train_blurred(*data, radii=[3], width=4, epochs=2, repeats=1, flip=True)
    assert json.loads(run(f"{line} --json"))["by_epoch"] == expected.accuracy.tolist()
    row = run(f"{line} --plot figure.png").splitlines()[2].split()
    assert row == ["3", "(GAP)", f"{expected.average.item():.1%}", f"{expected.best.item():.1%}"]
    with Image.open("figure.png") as figure:
        assert figure.size == (676, 442)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bblur images.npy", "has no labels"),
        ("bblur data.npz --radii 1,two", "--radii takes whole numbers"),
        ("bblur data.npz --plot figure.txt", "must end in .png"),
        ("convergence data.npz --plot missing/figure.png", "there is no folder missing"),
    ],
)
def test_mistakes_are_refused_before_the_work(run, line, message):
    with pytest.raises(ValueError, match=message):
        run(line)
