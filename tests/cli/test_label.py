"""What ``convkernels label`` refuses before it starts. tests/page has the rest."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nowhere", "is not a folder"),
        ("empty", "holds no pictures"),
        ("pictures --out my.model", "must end in .csv"),
        ("pictures --out nowhere/labels.csv", "there is no folder"),
        ("pictures --out my-guesses.csv --model my.model", "would overwrite another output"),
        ("pictures --model pictures/a.png", "would overwrite an input"),
        ("pictures --groups patient_(.*)", "gives no group"),
        ("pictures", "can't be read"),
    ],
)
def test_refusals(run, line, message):
    for folder in ("empty", "pictures"):
        Path(folder).mkdir()
    Path("pictures/a.png").write_text("no picture")
    assert message in run(f"label {line} --no-browser", fails=True)
    assert [path.name for path in Path("pictures").iterdir()] == ["a.png"]
