from dataclasses import replace

import numpy as np
import pytest

from convkernels import data, report
from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.learning.files import model_file
from convkernels.learning.fitting import Job, Request
from convkernels.learning.inspection import Batch, Inspection, Settings, learn
from convkernels.learning.relatives import sets_of
from convkernels.learning.review import advice
from convkernels.learning.review.figures import by_leave_one_out
from convkernels.learning.review.prediction import Prediction
from convkernels.learning.review.testing import on_test_images
from convkernels.learning.tasks import Classes, Values
from tests.samples import NASTY

CPU = Runtime("cpu", 1)
TITLE = "<script>title"


def named(count):
    return np.array([f"<i>{k}.png" for k in range(count)])


def clothes(trousers, boots):
    sample = data.sample().train
    rows = [np.flatnonzero(sample.labels == k)[:n] for k, n in ((1, trousers), (9, boots))]
    images = data.resize(sample.images[np.concatenate(rows)], 12)
    return data.Split(images, np.repeat([NASTY, "boots"], [trousers, boots]), named(len(images)))


def fitted(train, examples=None):
    examples = replace(examples or Classes.encode(train.labels), names=train.names)
    return Job(Request("auto", effort="low"), train.images, examples, CPU).fit()


def fit_page(model, train):
    copies, suspects = sets_of(model.examples.copies), advice.suspects(model, CPU)
    return report.fit_page(TITLE, by_leave_one_out(model, CPU), train, suspects, copies, CPU)


def check(page):
    assert TITLE in page.opening
    assert not {"script", "i"} & {*page.tags}
    assert (page.headings[0], page.headings[-1]) == ("What to do next", "Settings")
    assert "pproximate" not in page.text.partition("Settings")[0]
    assert "nan" not in page.text


@pytest.fixture(scope="module")
def train():
    split = clothes(20, 24)
    split.images[1] = split.images[0]
    split.labels[-1] = NASTY
    return split


@pytest.fixture(scope="module")
def model(train):
    return fitted(train)


def test_a_fit_opens_with_its_accuracy_and_shows_a_wrong_label_and_copies(read, model, train):
    page = read(fit_page(model, train))
    check(page)
    assert f"labels {43 / 44:.1%} of pictures correctly" in page.opening
    assert f"--catch '{NASTY}=0.95'" in page.opening
    assert f"hard cases.\n<i>43.pngLabelled {NASTY}Looks like boots" in page.text
    assert "2 pictures are copies or look-alikes, in 1 set. Each set is left out" in page.text
    assert {"Picture", "Evidence", "The nearest training pictures", "No effect"} <= {*page.pieces}
    assert " with 22 labels to " in page.text


def test_a_verdict_leads_with_a_missed_rare_class_or_with_guessing(read, model, train):
    labels = np.array([NASTY] * 3 + ["boots"] * 23)
    rare = replace(train[np.arange(18, 44)], labels=np.roll(labels, 8))
    result = on_test_images(model, Pictures(rare.images, CPU), rare.labels)
    opening = read(report.evaluation_page(TITLE, result, rare, train, Runtime())).opening
    assert f"misses 100% of the rare class {NASTY}." in opening
    assert "--balanced" in opening

    shuffled = replace(train, labels=np.resize(["boots", NASTY], len(train)))
    result = on_test_images(model, Pictures(train.images, CPU), shuffled.labels)
    check(page := read(report.evaluation_page(TITLE, result, shuffled, train, Runtime())))
    assert "Don't rely on this model yet." in page.opening
    assert "no better than guessing" in page.opening


def test_a_model_without_pictures_lists_the_nearest_by_label(read, model, train, tmp_path):
    model_file.write(tmp_path / "my.model", model, CPU)
    boot = Pictures(train.images[30:31], CPU)
    bare, full = (
        read(report.prediction_page(TITLE, Prediction(each, boot), named(1)))
        for each in (model_file.read(tmp_path / "my.model"), model)
    )
    check(bare)
    assert (len(bare.pictures), len(full.pictures)) == (2, 6)
    start = bare.pieces.index("The nearest training pictures") + 1
    assert bare.pieces[start : start + 2] == ["boots"] * 2
    assert "--keep-pictures" in bare.text
    assert "--keep-pictures" not in full.text


@pytest.mark.filterwarnings("ignore:.*unlike the training")
def test_predictions_lead_with_unfamiliar_pictures(read, model):
    noise = Pictures(np.random.default_rng(0).integers(0, 256, (5, 12, 12, 1), np.uint8), CPU)
    page = read(report.prediction_page(TITLE, Prediction(model, noise), named(5)))
    assert "5 of 5 pictures are unlike the training pictures." in page.opening
    assert page.headings[1] == "Unfamiliar pictures"


def test_the_pages_of_measurements(read, train):
    ink = train.images.mean(axis=(1, 2, 3))
    model = fitted(train, Values.encode(ink))
    check(page := read(fit_page(model, replace(train, labels=ink))))
    assert f"guessing the mean would be off by {ink.std():.3g}" in page.opening
    found = Prediction(model, Pictures(train.images[:9], CPU))
    check(page := read(report.prediction_page(TITLE, found, named(9))))
    assert {"The highest", "The lowest", "Lowers the value"} <= {*page.pieces}


def test_an_inspection_shows_the_worst_picture_first(read, inspection):
    check(page := read(report.inspection_page(TITLE, inspection, named(6))))
    assert "2 of 6 pictures are suspect." in page.opening
    assert [each for each in page.pieces if "<i>" in each][:2] == ["<i>5.png", "<i>4.png"]
    assert len(page.pictures) == 2 * 6
    assert page.tags.count("circle") == 24 + 6
    assert page.pieces.count(f"Threshold, {inspection.inspector.threshold:.2f}") == 2


@pytest.mark.parametrize(
    ("defective", "headline", "headings"),
    [
        ([0, 0, 0, 0, 1, 1], "2 of 2 defective pictures, and stops 0 of 4 good", []),
        ([1, 0, 0, 0, 0, 1], "catches 1 of 2 defective", ["Missed defects", "False alarms"]),
        ([0, 0, 0, 0, 0, 0], "It stops 2 of 6 good pictures.", ["False alarms"]),
        ([1, 1, 1, 1, 1, 1], "It catches 2 of 6 defective pictures.", ["Missed defects"]),
    ],
)
def test_known_defects_give_figures(read, inspection, defective, headline, headings):
    tested = replace(inspection, defective=np.array(defective, bool))
    check(page := read(report.inspection_page(TITLE, tested, named(6))))
    assert headline in page.opening
    assert page.headings[2:-2] == ["Catches against false alarms"] * any(defective) + headings
    assert ("AUROC" in page.opening) == (0 < sum(defective) < 6)


@pytest.mark.parametrize("rows", [[0], [0, 0, 0], [0, 1, 2, 3]])
def test_an_inspector_with_few_good_pictures_asks_for_more(read, inspection, rows):
    good = inspection.pictures[np.array(rows)]
    inspector = learn(Settings(effort="low"), Batch(good.images), CPU)
    html = report.inspection_page(TITLE, Inspection(inspector, good), named(len(rows)), True)
    check(page := read(html))
    assert "need at least 19" in page.opening
    assert "At most about" not in page.opening
    assert f"score {inspector.good.left_out.max():.2f}" in page.text
