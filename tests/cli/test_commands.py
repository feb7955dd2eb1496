import csv
import json
import re
import signal
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import convkernels as ck
from convkernels import data
from convkernels.cli import output
from convkernels.data import pictures as decoding
from convkernels.exact.gram import Gram
from convkernels.exact.preprocessing import Preprocessing
from convkernels.experiments import search
from convkernels.features import pictures as resizing
from convkernels.features.landmarks import Landmarks
from convkernels.presets import lap_net
from tests.samples import NASTY, X_TEST, Y_TEST, X, Y


def test_evaluate_is_the_classifier(run):
    line = "evaluate data.npz --train 60 --test 50 --depth 2 --radius 1 --kind ntk --flip"
    model = ck.KernelClassifier(lap_net(2, 1), "ntk", flip=True).fit(X[:60], Y[:60])
    expected = model.score(X_TEST[:50], Y_TEST[:50])
    assert json.loads(run(f"{line} --json"))["accuracy"] == expected
    assert f"Accuracy {expected:.2%}" in run(line)


def test_the_training_images_can_be_drawn_by_a_seed(run):
    run("fit data.npz --depth 1 --train 20 --draw 3 --out a.model")
    drawn = data.subset(data.load("data.npz").train, 20, 3)
    assert (
        ck.KernelClassifier.load("a.model")._model.examples.names.tolist() == drawn.names.tolist()
    )
    assert "needs --train" in run("evaluate data.npz --draw 3", fails=True)


def test_evaluate_holds_out_a_split_where_there_is_none(run):
    np.savez("one.npz", images=X, labels=Y)
    first, second = (json.loads(run("evaluate one.npz --depth 1 --json")) for _ in range(2))
    assert (first["train"], first["test"], first["accuracy"]) == (72, 18, second["accuracy"])


def test_the_posters_networks_come_with_its_protocol(run):
    options = {"standardize": False, "normalize": False, "alpha": 0}
    model = ck.KernelClassifier(ck.presets.convnet_gp(), **options).fit(X / 255, Y)
    printed = json.loads(run("evaluate data.npz --network convnet_gp --json"))
    assert (printed["accuracy"], printed["alpha"]) == (model.score(X_TEST / 255, Y_TEST), 0)


def test_a_file_has_the_standard_protocol_whatever_network_it_holds(run):
    Path("copy.json").write_text(ck.to_json(ck.presets.convnet_gp()))
    assert json.loads(run("evaluate data.npz --network copy.json --json"))["alpha"] == 5e-5
    assert (
        json.loads(run("evaluate data.npz --network copy.json --protocol poster --json"))["alpha"]
        == 0
    )


def test_from_folders_to_predictions(run, pictures):
    assert json.loads(run("fit pictures --depth 3 --out my.model --json"))["accuracy"] > 0.85
    run("predict my.model new --out out.csv")
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["file", "label", "probability"]
    assert {row["file"]: row["label"] for row in rows} == {
        f"'@<i>{k}.png": f"'{NASTY}" if pictures[k] == NASTY else "boots" for k in range(30, 40)
    }
    assert all(0.5 <= float(row["probability"]) <= 1 for row in rows)


def test_the_report_is_self_contained_and_names_stay_text(run, pictures):
    run("fit pictures --effort low --size 16 --out my.model --report report.html")
    tags, text, sources = set(), [], []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            sources.extend(value for key, value in attributes if key in ("src", "href"))

        def handle_data(self, data):
            text.append(data)

    Page().feed(Path("report.html").read_text("utf-8"))
    assert {"table", "svg", "img"} <= tags
    assert not {"i", "script"} & tags
    assert NASTY in text
    assert f"{pictures[0]}/@<i>0.png" in text  # the wrong label is among the confident mistakes
    assert all(source.startswith("data:image/png") for source in sources)


def test_an_exact_fit_decodes_each_picture_once_and_computes_one_kernel(run, pictures):
    with (
        mock.patch.object(decoding, "decode", wraps=decoding.decode) as decoded,
        mock.patch.object(Preprocessing, "fit", wraps=Preprocessing.fit) as preprocessed,
        mock.patch.object(Gram, "to_array", autospec=True, side_effect=Gram.to_array) as computed,
    ):
        run("fit pictures --depth 3 --size 12 --out my.model")
    files = sorted(call.args[0] for call in decoded.call_args_list)
    assert files == sorted(Path("pictures").rglob("*.png"))
    assert (preprocessed.call_count, computed.call_count) == (1, 1)


def test_the_default_fit_decodes_each_picture_once_and_learns_each_map_once(run, pictures):
    with (
        mock.patch.object(decoding, "decode", wraps=decoding.decode) as decoded,
        mock.patch.object(Landmarks, "learn", wraps=Landmarks.learn) as learned,
        mock.patch.object(resizing, "resized", wraps=resizing.resized) as resized,
    ):
        run("fit pictures --effort low --out my.model")
    files = sorted(call.args[0] for call in decoded.call_args_list)
    assert files == sorted(Path("pictures").rglob("*.png"))
    scales = [call.args[0] for call in learned.call_args_list]
    assert len(set(scales)) == len(scales) > 1
    # A size is made once for the model's features, and at most once more for the novelty score's.
    made = [size for images, size in (c.args for c in resized.call_args_list) for _ in images]
    assert max(map(made.count, set(made))) <= 2 * 30


def test_fit_and_evaluate_mean_the_same_by_a_network(run):
    fitted = json.loads(run("fit data.npz --depth 5 --out my.model --json"))
    evaluated = json.loads(run("evaluate data.npz --depth 5 --json"))
    assert fitted["method"] == evaluated["method"]
    expected = ck.KernelClassifier(lap_net(5)).fit(X, Y)
    model = ck.KernelClassifier.load("my.model")
    assert evaluated["accuracy"] == model.score(X_TEST, Y_TEST) == expected.score(X_TEST, Y_TEST)


def test_evaluate_and_the_classifier_both_default_to_auto(run):
    printed = json.loads(run("evaluate data.npz --train 40 --json"))
    model = ck.KernelClassifier().fit(X[:40], Y[:40])
    assert (printed["network"], printed["method"]) == ("auto", model.description_)
    assert printed["accuracy"] == model.score(X_TEST, Y_TEST)


def test_the_searchs_validation_images_are_not_tested_on(run, monkeypatch):
    np.savez("one.npz", images=X, labels=Y)
    seen = []
    monkeypatch.setattr(search, "accuracies", lambda j, *_: seen.append(j.test.images) or [(1, 1)])
    assert "--size 10x10" in run("search one.npz --trials 1 --size 10x10")
    tested = data.holdout(data.load("one.npz").train)[1].images
    assert not {image.tobytes() for image in tested} & {image.tobytes() for image in seen[0]}


def test_a_model_from_the_command_resizes_images_in_python_too(run):
    large = data.sample().train[:40]
    np.savez("large.npz", images=large.images, labels=large.labels)
    run("fit large.npz --train 30 --depth 3 --size 16 --out my.model")
    printed = [
        float(row["probability"])
        for row in csv.DictReader(run("predict my.model large.npz").splitlines())
    ]
    model = ck.KernelClassifier.load("my.model")
    assert model.image_shape_ == (16, 16, 1)
    assert model.predict_proba(large.images).max(axis=1) == pytest.approx(printed, abs=1e-4)


def test_fit_refuses_flips_when_they_change_the_label(run):
    images = np.r_[X[Y == 9], X[Y == 7], X[Y == 9][:, :, ::-1], X[Y == 7][:, :, ::-1]]
    np.savez("facing.npz", images=images, labels=np.arange(len(images)) // (len(images) // 2))
    assert json.loads(run("fit facing.npz --effort low --out my.model --json"))["flip"] is False


def test_fit_takes_flips_when_they_help(run):
    images = X[np.isin(Y, (5, 7, 9))]  # shoes, which all point left
    images[::2] = images[::2, :, ::-1]
    np.savez("shoes.npz", images=images, labels=Y[np.isin(Y, (5, 7, 9))])
    assert json.loads(run("fit shoes.npz --effort low --out my.model --json"))["flip"] is True


def test_gram_fills_a_store_that_evaluate_reuses(run):
    dry = "evaluate data.npz --depth 2 --store store --dry-run --json"
    assert json.loads(run(dry))["entries"] == 90 * 91 // 2 + 70 * 90
    assert not Path("store").exists()
    run("gram data.npz --depth 2 --out store --npy K.npy")
    expected = ck.kernel(lap_net(2), (X - X.mean()) / X.std(), normalize=True)
    np.testing.assert_allclose(np.load("K.npy"), expected, atol=1e-6)
    assert json.loads(run(dry))["entries"] == 70 * 90
    run("evaluate data.npz --depth 2 --store store")
    assert json.loads(run(dry))["entries"] == 0
    assert "holds another kernel" in run("evaluate data.npz --depth 3 --store store", fails=True)
    assert "--network lap" in run("evaluate data.npz --store store", fails=True)


def test_sweep_prints_the_papers_table(run):
    table = run("sweep data.npz --depths 1,2 --radii 0,2 --out out.json --plot plot.png")
    saved = json.loads(Path("out.json").read_text())
    assert saved == ck.sweep(X, Y, X_TEST, Y_TEST, depths=[1, 2], radii=[0, 2]).to_dict()
    plain, flipped = (100 * cell["accuracy"] for cell in saved["cells"][:2])
    assert table.splitlines()[3].split()[:3] == ["0", f"{plain:.2f}", f"({flipped:.2f})"]
    assert Image.open("plot.png").width > 500


def test_a_sweeps_flips_can_be_another_symmetry(run):
    line = "sweep data.npz --depths 1 --radii 1 --kinds nngp --symmetry all --json"
    cells = json.loads(run(line))["cells"]
    for cell, symmetry in zip(cells, ("none", "all"), strict=True):
        model = ck.KernelClassifier(lap_net(1, 1), symmetry=symmetry).fit(X, Y)
        assert (cell["flip"], cell["accuracy"]) == (symmetry == "all", model.score(X_TEST, Y_TEST))


def test_the_searchs_winner_goes_into_other_commands(run):
    table = run("search data.npz --trials 2 --skips --network myrtle5")
    assert "myrtle5" in table
    best = json.loads(run("search data.npz --trials 2 --skips --network myrtle5 --json"))["trials"][
        0
    ]
    printed = json.loads(
        run("evaluate data.npz --network search/best.json --protocol poster --json")
    )
    assert printed["network"] == best["network"]


def test_reproduce_lists_results_and_marks_reduced_runs(run):
    listed = json.loads(run("reproduce --json"))
    assert listed["mnist-resnet-gp"]["published"] == "0.84% test error"
    assert listed["cifar10"]["seconds"] > 1000 * listed["mnist-resnet-gp"]["seconds"]
    printed = run("reproduce fashion-mnist-d5-c0 --data data.npz --train 50")
    ours = ck.KernelClassifier(lap_net(5)).fit(X[:50], Y[:50]).score(X_TEST, Y_TEST)
    assert printed.splitlines()[2].split()[-2:] == [f"{ours:.2%}", "91.47%"]
    assert "aren't comparable" in printed
    assert "1.03%" in run("reproduce mnist-convnet-gp --data data.npz")


def test_the_demo_gives_an_independent_implementations_accuracies(run):
    plain, pooled, auto = map(float, re.findall(r"([\d.]+)%", run("demo")))
    assert [plain, pooled] == pytest.approx([78.2, 79.5], abs=0.21)
    assert auto > 82


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate nothing", "nothing"),
        ("evaluate data.npz --train 500", "more than the 90"),
        ("evaluate data.npz --network vgg", "neither a file"),
        ("evaluate data.npz --network data.npz", "not valid JSON"),
        ("evaluate data.npz --network myrtle5 --depth 2", "do not apply"),
        ("evaluate data.npz --depth 2 --effort low", "only with --network auto"),
        ("evaluate data.npz --no-flip --symmetry all", "contradicts"),
        ("gram data.npz --network auto --out store", "exact matrix"),
        ("evaluate data.npz --alpha much", "number or auto"),
        ("evaluate data.npz --report absent/r.html", "no folder absent"),
        ("fit data.npz --out data.npz", "overwrite an input"),
        ("sweep data.npz --out data.npz", "overwrite an input"),
        ("fit data.npz --out m --report m", "another output"),
        ("fit data.npz --train 1 --out m", "needs two"),
        ("evaluate data.npz --train 1", "needs two"),
        ("evaluate data.npz --radius 2 --step 4", "no shifts"),
        ("evaluate data.npz --size big", "a side or HxW"),
        ("predict absent.model data.npz", "absent.model: No such file"),
        ("predict data.npz data.npz", "not a convkernels model"),
        ("sweep data.npz --kinds gp", "'nngp', 'ntk'"),
        ("reproduce mnist-resnet", "Did you mean mnist-resnet-gp"),
    ],
)
def test_mistakes_are_messages(run, line, message):
    assert message in run(line, fails=True)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--depth 2", "a --step, a smaller --radius"),
        ("--depth 2 --rank 8", "a smaller --rank"),
        ("--effort medium", "a lower --effort"),
    ],
)
def test_days_of_work_that_nothing_would_save_are_refused(run, monkeypatch, options, remedy):
    monkeypatch.setattr(output, "_LONGEST_UNSAVED", 0)
    said = run(f"evaluate data.npz {options} --backend cpu", fails=True)
    assert remedy in said
    assert "--store" in said


LONG_RUN = """
import signal, sys
from convkernels._support import progress
from convkernels import cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell would ignore it
progress._LINE_INTERVAL = 0
sys.argv[1:] = "evaluate data.npz --size 32 --depth 8 --radius 32 --backend cpu".split()
cli.main()
"""


def test_ctrl_c_stops_long_work_without_a_traceback(run):
    with subprocess.Popen(
        [sys.executable, "-c", LONG_RUN], stderr=subprocess.PIPE, text=True
    ) as job:
        assert "left" in job.stderr.readline()
        job.send_signal(signal.SIGINT)
        rest = job.stderr.read()
    assert job.returncode == 130
    assert "Traceback" not in rest
    assert "100%" not in rest
