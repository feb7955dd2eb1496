"""Backbones: tiny networks with random weights, built in folders, and one real one."""

import hashlib
import json
import shutil
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import convkernels as ck
from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.cli import main
from convkernels.features import Pictures
from convkernels.features.checkpoints import NAMES, Checkpoint
from convkernels.features.pretrained import Backbone, Means, Network
from convkernels.learning.files.schema import Decoder, Encoder

SAMPLE = data.sample().train
ROWS = np.flatnonzero(np.isin(SAMPLE.labels, (1, 9)))[:36]  # trousers and boots
X, Y = data.resize(SAMPLE.images[ROWS], 12), SAMPLE.labels[ROWS]
CPU = Runtime("cpu", 1)
QUICK = {"effort": "low", "n_jobs": 1, "backend": "cpu"}
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BUILDERS = {
    "dino": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**SMALL, patch_size=14)),
    # With a head, as on the hub, so that the weights' names have a prefix.
    "resnet": lambda: transformers.ResNetForImageClassification(
        transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4)
    ),
    "text": lambda: transformers.BertModel(
        transformers.BertConfig(**SMALL, intermediate_size=8, vocab_size=9)
    ),
    "trailing": lambda: transformers.YolosModel(
        transformers.YolosConfig(**SMALL, intermediate_size=8, image_size=[64, 64])
    ),
    "merging": lambda: transformers.DINOv3ConvNextModel(
        transformers.DINOv3ConvNextConfig(hidden_sizes=[8, 8, 16, 16], depths=[1] * 4)
    ),
    "masking": lambda: transformers.ViTMAEModel(
        transformers.ViTMAEConfig(**SMALL, intermediate_size=8, image_size=64)
    ),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("backbones")
    for name, build in BUILDERS.items():
        torch.manual_seed(0)
        build().save_pretrained(root / name)
    return root


@pytest.fixture(params=["dino", "resnet"])
def either(folders, request):
    return folders / request.param


@pytest.fixture
def own(folders, tmp_path):
    """A backbone's folder that a test may change."""
    return shutil.copytree(folders / "dino", tmp_path / "own")


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """An empty cache, and what the variable HF_HUB_OFFLINE sets at import."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "cache"


def grid(folder, images=X[:3], local=False, symmetry="none", runtime=CPU):
    pictures = Pictures(images, runtime)
    return Backbone.learn(folder, pictures, local, symmetry)(pictures)


def task(folder):
    """Noise, in two classes that the backbone sees well. The chooser drops a useless backbone."""
    images = np.random.default_rng(0).integers(0, 256, (72, 12, 12, 1), np.uint8)
    rows = grid(folder, images).mean(axis=(1, 2))
    order = np.argsort(np.linalg.svd(rows - rows.mean(axis=0))[0][:, 0])
    return images[np.c_[order[:16], order[-16:]].ravel()], np.arange(32) % 2


def configure(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def lacks_a_preprocessor(repository, commit):
    """Leave the marks by which the cache knows that the hub has no such files."""
    (marks := repository / ".no_exist" / commit).mkdir(parents=True)
    for name in ("preprocessor_config.json", "processor_config.json"):
        (marks / name).touch()


def doubled(folder, name):
    weights = load_file(folder / "model.safetensors")
    save_file({key: 2 * each for key, each in weights.items()}, folder / "new")
    (folder / name).write_bytes((folder / "new").read_bytes())  # in place, as cp does


def test_the_features_are_those_that_transformers_gives(either):
    images = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), np.uint8)
    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(either)
        output = model(torch.tensor(pixels).float().permute(0, 3, 1, 2))
    pooled = [output.pooler_output.flatten(1)]
    if either.name == "dino":  # the class token, and the mean of the patches
        pooled.append(output.last_hidden_state[:, 1:].mean(1))
    expected = torch.cat([torch.nn.functional.normalize(each) for each in pooled], 1)
    np.testing.assert_allclose(grid(either, images).mean(axis=(1, 2)), expected, atol=1e-5)


def test_a_classifier_saves_loads_grows_and_explains(either, tmp_path):
    X, Y = task(either)
    model = ck.KernelClassifier(backbone=str(either), **QUICK).fit(X[:20], Y[:20])
    assert f"% {either.name}" in model.description_
    model.save(tmp_path / "my.model")
    loaded = ck.KernelClassifier.load(tmp_path / "my.model")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-4)
    assert len(loaded.add(X[20:26], Y[20:26]).leave_one_out()) == 26
    assert loaded.score(X[26:], Y[26:]) == 1
    assert loaded.evidence(X[:2]).shape == (2, 12, 12)


def test_evidence_adds_up_to_the_rows_product(either):
    pictures = Pictures(X[:3], CPU)
    block = Means(backbone := Backbone.learn(either, pictures, False), backbone(pictures).shape[3])
    slopes = np.random.default_rng(0).normal(size=(3, block.width))
    expected = np.sum(slopes * block(pictures), axis=1)
    np.testing.assert_allclose(block.attribute(pictures, slopes).sum((1, 2)), expected, atol=1e-5)


def test_a_regressor_and_features_take_a_backbone(folders):
    ink, dino = X.mean(axis=(1, 2, 3)), folders / "dino"
    model = ck.KernelRegressor(backbone=dino, **QUICK).fit(X[:26], ink[:26])
    assert "% dino" in model.description_
    assert model.score(X[26:], ink[26:]) > 0.5
    plain, both = (ck.KernelFeatures("auto", 32, backbone=b).fit_transform(X) for b in (None, dino))
    assert both.shape == (len(X), plain.shape[1] + 2 * SMALL["hidden_size"])


def test_an_inspector_finds_a_spot(either, tmp_path):
    parts = np.random.default_rng(0).normal(120, 8, (12, 32, 48)).astype(np.uint8)
    parts[-1, 8:14, 30:36] = 255
    ck.KernelInspector(0.1, str(either), **QUICK).fit(parts[:10]).save(tmp_path / "my.model")
    inspector = ck.KernelInspector.load(tmp_path / "my.model").add(parts[10:11])
    assert either.name in inspector.description_
    assert inspector.predict(parts[-1:]) == -1
    assert inspector.heat_maps(parts[-1:])[0, 8:14, 30:36].min() > inspector.threshold_


def test_the_commands_take_a_backbone(own, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["convkernels", *line.split(), "--jobs", "1", "--json"])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        assert not ending.value.code, err
        return json.loads(out)

    monkeypatch.chdir(own.parent)
    X, Y = task(own)
    np.savez("data.npz", x_train=X[:24], y_train=Y[:24], x_test=X[24:], y_test=Y[24:])
    options = "data.npz --backbone own --effort low"
    with mock.patch.object(Network, "__call__", autospec=True, side_effect=Network.__call__) as ran:
        assert run(f"fit {options} --out my.model --dry-run")["seconds"] > 0
    assert sum(len(call.args[1]) for call in ran.call_args_list) >= 24
    assert not Path("my.model").exists()
    assert "% own" in run(f"fit {options} --out my.model")["method"]
    assert len(run("predict my.model data.npz")["predictions"]) == 8
    assert run(f"evaluate {options}")["accuracy"] == 1


def test_a_model_follows_its_weights_and_refuses_others(own, tmp_path, monkeypatch):
    path, (X, Y) = tmp_path / "my.model", task(own)
    ck.KernelClassifier(backbone=own, **QUICK).fit(X[:20], Y[:20]).save(path)
    (tmp_path / "elsewhere").mkdir()
    moved = own.rename(tmp_path / "elsewhere" / "own")
    with pytest.raises(ValueError, match="needs its backbone's folder"):
        ck.KernelClassifier.load(path)
    monkeypatch.chdir(moved.parent)
    assert ck.KernelClassifier.load(path).score(X[:12], Y[:12]) == 1
    doubled(moved, "model.safetensors")
    with pytest.raises(ValueError, match="other weights"):
        ck.KernelClassifier.load(path)


@pytest.mark.parametrize(
    "form",
    [lambda x: x.repeat(3, 3), lambda x: x / 255, lambda x: x.astype(np.uint16) * 16 + 700],
    ids=["RGB", "fractions", "16 bits"],
)
def test_other_forms_of_a_grey_picture_give_its_features(folders, form):
    images = X[:3].copy()
    images[0, 0, :2, 0] = 0, 255
    expected = grid(folders / "dino", images)
    np.testing.assert_allclose(grid(folders / "dino", form(images)), expected, atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (3, 5), (20, 90), (2, 900)])
def test_tiny_and_oblong_pictures_keep_their_shape(either, size):
    for local in (False, True):
        found = grid(either, np.random.default_rng(0).random((2, *size, 1)), local)
        assert np.isfinite(found).all()
        assert np.sign(found.shape[2] - found.shape[1]) == np.sign(size[1] - size[0])


def test_many_channels_are_refused(folders):
    with pytest.raises(ValueError, match="grey or RGB pictures, and these have 5 channels"):
        ck.KernelClassifier(backbone=folders / "dino", channel_axis=-1).fit(X.repeat(5, 3), Y)


def test_a_symmetry_turns_the_grid_with_the_picture(either):
    turned = grid(either, np.rot90(X[:3], axes=(1, 2)), symmetry="all")
    np.testing.assert_allclose(turned, np.rot90(grid(either, symmetry="all"), 1, (1, 2)), atol=1e-4)


def test_batches_shrink_to_the_memory_budget(folders):
    expected = grid(folders / "dino", X[:9])
    with mock.patch.object(Network, "__call__", autospec=True, side_effect=Network.__call__) as ran:
        found = grid(folders / "dino", X[:9], runtime=Runtime("cpu", 1, memory=10**8))
    assert [len(call.args[1]) for call in ran.call_args_list] == [2, 2, 2, 2, 1]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_offline_it_works_from_the_cache_or_says_why_not(folders, offline):
    with pytest.raises(ConnectionError, match=r"dinov2-small is not in the cache.*connect once"):
        grid("dinov2")
    repository, commit = offline / "models--facebook--dinov2-small", "a" * 40
    shutil.copytree(folders / "dino", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    with pytest.raises(ConnectionError, match=r"preprocessor_config.json .* not in the cache"):
        grid("dinov2")  # AutoModel leaves a cache so
    lacks_a_preprocessor(repository, commit)
    local = Checkpoint.named(folders / "dino")
    assert Checkpoint.named("dinov2") == replace(local, name=NAMES["dinov2"], revision=commit)
    np.testing.assert_array_equal(grid("dinov2"), grid(folders / "dino"))


def test_a_name_that_the_hub_lacks(offline, monkeypatch):
    class EmptyHub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        try:
            with pytest.raises(
                ValueError, match=r"nobody/dino is neither a folder.*check its name"
            ):
                grid("nobody/dino")
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("name", "message"),
    [("./absent", "not a folder"), ("no such name", "check its name"), (True, "a model's name")],
)
def test_other_wrong_names(offline, name, message):
    with pytest.raises(ValueError, match=message):
        grid(name)


@pytest.mark.parametrize(
    ("name", "message"),
    [("text", "not a plain model"), ("masking", "no usable"), ("trailing", "form no grid")],
)
def test_other_kinds_of_model_are_refused(folders, name, message):
    with pytest.raises(ValueError, match=message):
        grid(folders / name)


def test_places_in_another_order_are_refused(own):
    def transposed(self, state, size, real=Network._as_grid):
        token, places = real(self, state, size)
        return token, places.swapaxes(1, 2)

    with (
        mock.patch.object(Network, "_as_grid", transposed),
        pytest.raises(ValueError, match="not in the picture's order"),
    ):
        grid(own)


def test_merged_tokens_keep_an_oblong_grid(folders):
    images = np.full((2, 48, 80, 3), 128, np.uint8)
    images[1, 33:39, 57:63] = 255
    plain, spotted = grid(folders / "merging", images)
    change = np.linalg.norm(spotted - plain, axis=2)
    assert change.shape == (3, 6)
    assert np.unravel_index(change.argmax(), change.shape) == (2, 4)


def test_only_the_weights_that_transformers_would_read_are_read(own, folders):
    expected, pictures = grid(folders / "dino"), Pictures(X[:3], CPU)
    doubled(own, "model_old.safetensors")
    backbone = Backbone.learn(own, pictures, False)
    np.testing.assert_array_equal(backbone(pictures), expected)
    transformers.AutoModel.from_pretrained(own).save_pretrained(own / "cut", max_shard_size="40KB")
    assert len(Checkpoint.named(own / "cut").files) > 3
    np.testing.assert_array_equal(grid(own / "cut"), expected)
    doubled(own, "model.safetensors")
    np.testing.assert_array_equal(backbone(pictures), expected)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}, [2, -1, -2]),
        ({"image_mean": [0.5] * 3, "do_normalize": False}, [1, 0.25, 0]),
        ({"do_rescale": False, "do_normalize": False}, [255, 63.75, 0]),
        ({"image_processor_type": "MobileViTImageProcessor"}, [0, 0.25, 1]),  # blue comes first
        ({"image_processor_type": "DINOv3ViTImageProcessor", "do_normalize": False}, [1, 0.25, 0]),
    ],
)
def test_colours_are_the_preprocessors(own, settings, expected):
    (own / "preprocessor_config.json").write_text(json.dumps(settings))
    _, matrix, offset = Checkpoint.named(own).load()
    np.testing.assert_allclose([1, 0.25, 0] @ matrix + offset, expected, atol=1e-4)


def test_an_older_file_keeps_its_reading_of_the_folder(own, tmp_path):
    doubled(own, "model_old.safetensors")  # which won
    files = [own / name for name in ("config.json", "model.safetensors", "model_old.safetensors")]
    digest = hashlib.sha256(b"".join(hashlib.sha256(x.read_bytes()).digest() for x in files))
    fields = {"name": str(own), "revision": None, "digest": digest.hexdigest()}
    stored = {"type": "Checkpoint", "number": 0, "fields": fields}
    winner = shutil.copytree(own, tmp_path / "winner")
    doubled(winner, "model.safetensors")
    backbone = Backbone.learn(winner, pictures := Pictures(X[:3], CPU), False)
    (own / "preprocessor_config.json").write_text('{"image_mean": [0, 0, 0]}')  # gained since
    old = replace(backbone, checkpoint=Decoder({}, {})(stored))
    np.testing.assert_array_equal(old(pictures), backbone(pictures))
    assert Encoder()(old.checkpoint) == stored


def test_a_folder_is_found_from_any_spelling_of_its_path(own, monkeypatch):
    (scratch := own.parent / "scratch").mkdir()
    checkpoint = Checkpoint.named(scratch / ".." / "own")
    scratch.rmdir()
    assert checkpoint.verify()[0] == own
    monkeypatch.chdir(own.parent)
    assert replace(checkpoint, name="C:\\work\\own").verify()[0].resolve() == own


def test_a_model_file_cannot_order_a_download(own, offline):
    checkpoint = replace(Checkpoint.named(own), name="someone/net", revision="b" * 40)
    with (
        mock.patch("huggingface_hub.hf_hub_download") as download,
        pytest.raises(ValueError, match=r"If you trust that repository.*hf download someone/net"),
    ):
        checkpoint.verify()
    download.assert_not_called()
    shutil.copytree(own, cached := offline / "models--someone--net" / "snapshots" / ("b" * 40))
    assert checkpoint.verify()[0] == cached


def test_a_store_notices_new_weights(own, tmp_path):
    model = ck.KernelClassifier(backbone=own, store=tmp_path / "store", **QUICK).fit(X[:12], Y[:12])
    doubled(own, "model.safetensors")
    with pytest.raises(ValueError, match=r"the store .* other backbone weights"):
        model.fit(X[:12], Y[:12])


def test_a_missing_extra_is_named(folders, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r"convkernels\[pretrained\]"):
        grid(folders / "dino")


@pytest.mark.parametrize("damage", ["truncated", "lacking", "reshaped", "NaN", "settings"])
def test_damage_is_named(own, damage):
    path = own / "model.safetensors"
    weights, key = {k: x.clone() for k, x in load_file(path).items()}, "layernorm.weight"
    if damage == "truncated":
        path.write_bytes(path.read_bytes()[:-100])
    elif damage == "settings":
        (own / "config.json").write_text("{")
    else:
        weight = weights.pop(key)
        changed = {"reshaped": {key: weight[:3]}, "NaN": {key: weight * np.nan}, "lacking": {}}
        save_file(weights | changed[damage], path)
    with pytest.raises(ValueError, match=r"the backbone own .*damaged"):
        grid(own)


def test_pickled_weights_are_never_read(own, folders):
    weights = load_file(own / "model.safetensors")
    for name in ("pytorch_model.bin", "adapter_model.bin"):
        torch.save(weights, own / name)
    configure(own, transformers_weights="adapter_model.bin")
    with mock.patch.object(torch, "load") as unpickled:
        np.testing.assert_array_equal(grid(own), grid(folders / "dino"))
        (own / "model.safetensors").unlink()
        with pytest.raises(ValueError, match="other formats can hold code"):
            grid(own)
    unpickled.assert_not_called()


def test_a_repositorys_code_never_runs(own, folders, offline, tmp_path):
    (own / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    configure(own, auto_map=classes, attn_implementation="nobody/attention")
    np.testing.assert_array_equal(grid(own), grid(folders / "dino"))
    configure(own, model_type="custom")
    with pytest.raises(ValueError, match="own code is never run"):
        grid(own)
    assert not (tmp_path / "ran").exists()


def test_the_real_dinov2_tells_clothes_apart_from_one_picture_of_each():
    try:
        checkpoint = Checkpoint.named("dinov2")
    except ConnectionError as error:
        pytest.skip(f"the Hugging Face hub can't be reached: {error}")
    assert (checkpoint.name, len(checkpoint.revision)) == ("facebook/dinov2-small", 40)
    # Trousers, sandals, bags and boots. Each of the later pictures should be nearest to the first.
    rows = np.array([np.flatnonzero(SAMPLE.labels == label)[:4] for label in (1, 5, 8, 9)]).T
    features = grid("dinov2", SAMPLE.images[rows.ravel()]).mean(axis=(1, 2)).reshape(4, 4, 768)
    assert np.mean((features[1:] @ features[0].T).argmax(axis=2) == np.arange(4)) >= 0.75
