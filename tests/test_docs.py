"""The manual's code runs, its command lines parse, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer

import convkernels as ck
from convkernels.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    pattern = rf"(?<!<!-- not run -->\n)^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def command_lines():
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    return [line for line in text.splitlines() if line.startswith("convkernels ")]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        exec(block, namespace)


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


def the_losses_are_as_predicted(printed):
    pattern = r"from (\S+) to (\S+), predicted (\S+)"
    start, end, predicted = np.array(re.findall(pattern, printed), float).T
    return len(end) == 2 and (end < start / 3).all() and np.allclose(end, predicted, rtol=0.2)


EXAMPLES = {
    "classify.py": classified_well,
    "distil.py": distilling_helped,
    "evidence.py": the_evidence_rose,
    "own_network.py": both_kinds_did_well,
    "regression.py": angles_are_within_their_bars,
    "training_curve.py": the_losses_are_as_predicted,
}


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples_print_good_figures(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert EXAMPLES[script.name](printed), printed


@pytest.mark.parametrize("line", command_lines())
def test_command_lines_parse(line):
    _, name, *arguments = shlex.split(line, comments=True)
    assert typer.main.get_command(app).commands[name].make_context(name, arguments).args == []


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything_public():
    text = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "networks.md"))
    commands = [f"convkernels {name}" for name in typer.main.get_command(app).commands]
    assert [name for name in [*ck.__all__, *commands] if f"`{name}" not in text] == []
