from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from convkernels.features import Pictures
from convkernels.learning.review.prediction import Prediction
from convkernels.report import maps, write_maps
from convkernels.report.maps import map_paths


def warmth(path):
    """Each pixel's red less its blue."""
    pixels = np.asarray(Image.open(path), int)
    return pixels[..., 0] - pixels[..., 2]


def test_names_mirror_the_pictures_paths():
    names = ["a/b.jpg", "a/b.png", "7", "é/c.PNG"]
    expected = ["a/b.jpg.png", "a/b.png", "7.png", "é/c.png"]
    assert list(map(str, map_paths(np.array(names)))) == expected


def test_names_never_collide_or_leave_the_folder(inspection, tmp_path):
    names = ["a", "a.png", "A.png", "a-2.png", "a.png/b", "a.jpg", "a.jpg.png", "x" * 300, "", ".."]
    names += ["../a.png", str(tmp_path / "b.png"), "..\\c.png", "C:/d.png", "\udcff.png"]
    found = replace(inspection, pictures=inspection.pictures[np.zeros(len(names), int)])
    write_maps(tmp_path / "maps", found, np.array(names))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len({str(path).lower() for path in files}) == len(names)
    assert all(path.is_relative_to(tmp_path / "maps") for path in files)


def test_a_link_out_of_the_folder_is_refused(inspection, tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "3.png").symlink_to(tmp_path / "photo.png")
    with pytest.raises(ValueError, match="a link leads"):
        write_maps(tmp_path / "maps", inspection, np.arange(6))
    assert not (tmp_path / "photo.png").exists()


def test_only_maps_are_replaced_and_only_by_whole_ones(inspection, tmp_path):
    write_maps(tmp_path, inspection, np.arange(6))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def cut_short(self, path, *_, **__):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    with mock.patch.object(Image.Image, "save", cut_short), pytest.raises(OSError, match="space"):
        write_maps(tmp_path, inspection, np.arange(6))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    Image.new("L", (4, 4), 7).save(tmp_path / "5.png")
    with pytest.raises(ValueError, match=r"5\.png would be overwritten"):
        write_maps(tmp_path, inspection, np.arange(6))
    assert Image.open(tmp_path / "5.png").size == (4, 4)


def test_heat_is_on_one_scale_whatever_the_batch(inspection, tmp_path, monkeypatch):
    write_maps(tmp_path / "together", inspection, np.arange(6))
    monkeypatch.setattr(maps, "_MOST_AT_ONCE", 1)
    write_maps(tmp_path / "apart", inspection, np.arange(6))
    together, apart = (
        np.array([warmth(tmp_path / folder / f"{k}.png") for k in range(6)])
        for folder in ("together", "apart")
    )
    np.testing.assert_allclose(together, apart, atol=2)
    assert together.shape == (6, 5 * 32, 5 * 48)
    assert np.mean(together[:4] < 0) > 0.98  # good parts look cool
    assert together[5, 5 * 11, 5 * 33] > 80


def test_evidence_is_on_one_scale_in_all_batches(inspection, tmp_path, monkeypatch):
    amounts = np.array([-4, -2, 1, 2, 3, 4])
    model = mock.Mock(classes=np.arange(2), intake=inspection.inspector.intake)
    model.task.strata.return_value = np.zeros(6, int)
    model.evidence.side_effect = lambda batch, outputs: batch.images[..., 0] - 100.0
    images = (100 + amounts).astype(np.uint8).reshape(6, 1, 1, 1).repeat(4, 1).repeat(4, 2)
    monkeypatch.setattr(maps, "_MOST_AT_ONCE", 3)
    found = Prediction(model, Pictures(images, inspection.pictures.runtime))
    write_maps(tmp_path, found, np.arange(6))
    assert [len(call.args[0]) for call in model.evidence.call_args_list] == [3, 3]
    shown = np.array([warmth(tmp_path / f"{k}.png").mean() for k in range(6)])
    np.testing.assert_allclose(shown / shown[-1], amounts / 4, atol=0.02)
