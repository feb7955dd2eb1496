"""The manual's code, commands and tutorials run, and its links lead somewhere."""

import csv
import re
import runpy
import shlex
from importlib.resources import files
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import typer
from PIL import Image

import convkernels as ck
from convkernels import data
from convkernels.cli import app
from convkernels.features.plain import STORED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIALS = ROOT / "docs" / "tutorials"
COMMANDS = typer.main.get_command(app).commands
ONLY_PARSED = {"--backbone", "--scheduler", "label"}  # these need a download, a cluster or a person
TINY = {"--train": "12", "--test": "8", "--validation": "4", "--trials": "2", "--rank": "16"}
TINY |= {"--networks": "2", "--images": "2", "--epochs": "1", "--width": "2", "--radii": "0,2"}
FENCE = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page):
    """Each fenced block's language and text, and whether it can run."""
    return [(kind, text, not mark) for mark, kind, text in FENCE.findall(page.read_text("utf-8"))]


def command_lines(text):
    lines = text.replace("\\\n", "").splitlines()
    return [shlex.split(x, comments=True)[1:] for x in lines if x.startswith("convkernels ")]


def follow(page, commands=False, more=()):
    """Run a page's Python, and perhaps its commands with ``more`` options. Return its variables."""
    variables = {}
    for kind, text, runs in blocks(page):
        if runs and kind == "python":
            exec(text, variables)
        elif runs and kind == "sh" and commands:
            for arguments in command_lines(text):
                assert not app([*arguments, *more], standalone_mode=False)
    return variables


def table(name):
    return list(csv.DictReader(Path(name).read_text("utf-8").splitlines()))


def test_the_tutorial_on_classes_finds_the_wrong_label(capsys):
    with pytest.warns(UserWarning, match="already in the model"):
        follow(TUTORIALS / "classify.md", commands=True)
    assert re.search(r"Check the labels.*sandal/boot-0.png", capsys.readouterr().out)
    assert "sandal/boot-0.png" in Path("report.html").read_text("utf-8")
    rows = table("predictions.csv")
    assert list(rows[0]) == ["file", "label", "probability", "set", "unfamiliar"]
    assert np.mean([row["file"].startswith(row["label"]) for row in rows]) >= 0.8
    assert len(list(Path("maps").rglob("*.png"))) == len(rows)


def test_the_tutorial_on_inspection_finds_the_hole():
    variables = follow(TUTORIALS / "inspect.md", commands=True)
    wrong = [
        row["file"]
        for row in table("verdicts.csv")
        if (row["verdict"] == "good") != row["file"].startswith("good")
    ]
    assert len(wrong) <= 1
    assert Path("maps/hole/0.png").is_file()
    mask = np.asarray(Image.open("cloth/ground_truth/hole/0_mask.png"))
    assert mask[variables["row"], variables["column"]]


def test_the_tutorial_on_the_paper_agrees_with_its_equations(tmp_path, monkeypatch, capsys):
    """The page asserts that itself. Its commands run on a few of the bundled pictures."""
    (tmp_path / "fashion-mnist").mkdir()
    for each in files("convkernels.data").joinpath("fashion_sample").iterdir():
        (tmp_path / "fashion-mnist" / each.name).write_bytes(each.read_bytes())
    smaller = ["--train", "16", "--test", "16", "--data", "fashion-mnist"]
    variables = follow(TUTORIALS / "paper.md", commands=True, more=smaller)
    assert np.mean(variables["predicted"] == variables["test"].labels) >= 0.4  # chance is 0.1
    assert "94.07%" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p.parent != TUTORIALS and "```python" in p.read_text("utf-8")],
    ids=lambda p: p.name,
)
def test_python_blocks_run(page):
    with mock.patch.dict(STORED):  # a page's stage would take the name of the tests' own
        follow(page)


def write_tiny_data():
    """Stand-ins of 8×8 pixels for the manual's folders and its named data sets."""
    train = data.sample().train[:48]
    images, labels = data.resize(train.images, 8), train.labels % 2
    for k, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = Path(("pictures", "new-pictures", "more-pictures")[k % 3], f"class-{label}")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / f"{k}.png")
    splits = {"x_train": images[:24], "y_train": labels[:24]}
    np.savez("tiny.npz", **splits, x_test=images[24:], y_test=labels[24:])


def made_tiny(arguments):
    tiny = [
        "tiny.npz" if each in ("mnist", "fashion-mnist", "cifar10") else each for each in arguments
    ]
    for at, option in enumerate(arguments):
        if option in TINY:
            tiny[at + 1] = TINY[option]
    return tiny + ["--data", "tiny.npz", "--train", "12"] * (tiny[0] == "reproduce")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_commands_parse_and_run_on_tiny_data(page):
    lines = [line for kind, text, _ in blocks(page) if kind == "sh" for line in command_lines(text)]
    for name, *arguments in lines:
        assert COMMANDS[name].make_context(name, arguments).args == []
    if lines and page.parent != TUTORIALS:
        write_tiny_data()
        for arguments in (line for line in lines if len(line) > 1 and not ONLY_PARSED & set(line)):
            assert not app(made_tiny(arguments), standalone_mode=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_the_benchmarks_that_are_named_exist(page):
    named = re.findall(r"benchmarks/\w+\.py", page.read_text("utf-8"))
    assert [name for name in named if not (ROOT / name).is_file()] == []


def anchors(page):
    """As GitHub makes them from the headings. The site's build checks its own."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    def exists(file, anchor):
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    prose = FENCE.sub("", page.read_text("utf-8"))
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    assert [link for link in links if not exists(*link)] == []


def test_the_readme_lists_every_page():
    text = PAGES[0].read_text("utf-8")
    assert [p.name for p in PAGES[1:] if f"({p.relative_to(ROOT).as_posix()})" not in text] == []


def test_the_reference_names_everything_public():
    pages = "reference/api.md", "reference/commands.md", "research/networks.md"
    text = "".join((ROOT / "docs" / name).read_text("utf-8") for name in pages)
    names = [*ck.__all__, *(f"convkernels {name}" for name in COMMANDS)]
    assert [name for name in names if f"`{name}" not in text] == []


def classified_well(printed):
    return int(re.match(r"(\d+)% right", printed)[1]) >= 65  # chance is 10


def both_kinds_did_well(printed):
    found = dict(re.findall(r"(nngp|ntk): leave-one-out accuracy ([\d.]+)%", printed))
    return min(float(found["nngp"]), float(found["ntk"])) >= 70


def angles_are_within_their_bars(printed):
    pattern = r"tilted by +(\S+)°, estimated +(\S+)° ± (\S+)°"
    true, mean, std = np.array(re.findall(pattern, printed), float).T
    return len(true) == 5 and (abs(true - mean) <= 3 * std).all() and std.max() < true.std() / 2


def distilling_helped(printed):
    real, distilled = map(float, re.findall(r"([\d.]+)%", printed))
    return distilled >= max(real + 10, 65)


def the_evidence_rose(printed):
    given, fitted = np.array(re.findall(r"evidence (\S+), (\S+)%", printed), float)
    return fitted[0] > given[0] + 100 and fitted[1] > given[1]


def the_defects_were_caught(printed):
    return int(re.match(r"(\d+)% of the defects caught", printed)[1]) >= 80


def the_losses_are_as_predicted(printed):
    pattern = r"from (\S+) to (\S+), predicted (\S+)"
    start, end, predicted = np.array(re.findall(pattern, printed), float).T
    return len(end) == 2 and (end < start / 3).all() and np.allclose(end, predicted, rtol=0.2)


EXAMPLES = {
    "classify.py": classified_well,
    "distil.py": distilling_helped,
    "evidence.py": the_evidence_rose,
    "evidence_maps.py": classified_well,
    "heat_maps.py": the_defects_were_caught,
    "own_network.py": both_kinds_did_well,
    "regression.py": angles_are_within_their_bars,
    "training_curve.py": the_losses_are_as_predicted,
}


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples_print_good_figures(script, capsys):
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert EXAMPLES[script.name](printed), printed
