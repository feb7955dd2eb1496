"""An inspector's page: of its good pictures, of a test with known defects, or of new pictures."""

from typing import Any

import numpy as np

from ..learning.inspection import Choice, Inspection, Inspector, choices
from ..learning.inspection.findings import CHOICE_HEADER
from . import charts, markup
from .colours import Palette
from .markup import code, counted
from .pictures import Album, figure

_SHOWN = 9
_SIDE = 384  # pixels of a picture in the page
_MANY_MISSED = 0.05


def inspection_page(
    title: str, inspection: Inspection, names: np.ndarray, training: bool = False
) -> str:
    """With ``training``, the pictures are those that the inspector learned from, in their order."""
    inspector, defective = inspection.inspector, inspection.defective
    good, threshold = inspector.good, inspector.threshold
    scores = good.left_out if training else inspection.scores
    offered = choices(inspector, inspector.defects.left_out, inspector.defects.groups)
    worst = np.argsort(-scores, kind="stable")[: np.sum(~np.isnan(scores))]
    known = {"Good training pictures": good.left_out[good.counted]}
    if training:
        kind, opening, series = "Inspector learned from", _learned(inspection, names), known
        series["Known defects"] = inspector.defects.left_out
        shelves = {"The strangest good pictures": worst}
    elif defective is None:
        kind, opening = "Inspection of", _inspected(inspection)
        series, shelves = known | {"These pictures": scores}, {"The worst pictures": worst}
    else:
        kind, opening = "Test of an inspector on", _tested(inspection)
        offered = inspection.choices()
        series = known | {"Good test pictures": scores[~defective], "Defective": scores[defective]}
        wrong = worst[(inspection.suspect != defective)[worst]]
        shelves = {
            "Missed defects": wrong[defective[wrong]][::-1],
            "False alarms": wrong[~defective[wrong]],
            "The worst pictures": worst,
        }
    album, palette = (
        Album(inspection.pictures.images, names, inspector.intake.peak),
        Palette.of_heat(threshold),
    )

    def card(row: int, heat: np.ndarray) -> str:
        said = '<b class="suspect">Suspect</b>' if scores[row] > threshold else "<b>Passes</b>"
        truth = (
            "" if defective is None else ", really " + ("defective" if defective[row] else "good")
        )
        both = {"Picture": album.picture(row), "Heat map": album.under(row, heat, palette)}
        figures = {heading: [figure(each, side=_SIDE)] for heading, each in both.items()}
        return markup.row(f"{said}, score {scores[row]:.2f}{truth}<br>{album.name(row)}", figures)

    note = (
        "Each dot is a picture, and those to the right of the threshold are suspect. A training "
        "picture was scored without itself, its copies and its group."
    )
    sections = [opening, markup.section("Scores", note, charts.scores(series, threshold))]
    sections.append(_choices(offered))
    for heading, rows in ((h, rows[:_SHOWN]) for h, rows in shelves.items() if len(rows)):
        # The training pictures have their scores already, so only those that are shown are read.
        heat = (
            Inspection(inspector, inspection.pictures[rows]).maps()
            if training
            else inspection.heat(rows)
        )
        cards = markup.shelf(map(card, rows, heat), "cards")
        note = "Heat shows where a picture is unlike the good ones. All maps have the same scale."
        sections.append(markup.section(heading, note, palette.legend(), cards))
    return markup.page(title, kind, sections, str(inspector))


def _choices(offered: list[Choice]) -> str:
    if not offered:
        return ""
    note = (
        "More false alarms catch more defects. No defect here was learned from for its own score. "
        f"Choose a rate with {code('convkernels predict --false-alarms')}."
    )
    head = "".join(f'<th scope="col">{each}</th>' for each in CHOICE_HEADER)
    rows = "".join(f"<tr><td>{'</td><td>'.join(each.cells())}</td></tr>" for each in offered)
    table = f'<div class="scroll"><table><tr>{head}</tr>{rows}</table></div>'
    return markup.section("Catches against false alarms", note, charts.catches(offered), table)


def _learned(inspection: Inspection, names: np.ndarray) -> str:
    inspector = inspection.inspector
    steps = [
        "Look at the strangest good pictures below. If one has a defect, remove it and fit again, "
        "or defects like it will pass.",
        f"Inspect new pictures with {code('convkernels predict MODEL PICTURES --maps maps')}. "
        "Try some with known defects, since good pictures can't show how many will be caught.",
    ]
    count = len(inspector.good)
    headline = f"The inspector is ready, after {counted(count, 'good picture')}."
    if inspector.shortfall():
        headline = f"The inspector works, but needs more than {counted(count, 'good picture')}."
        steps.insert(0, f"Give it more good pictures with {code('convkernels add')}.")
    doubts = _sentences(*inspector.doubts(inspection.pictures.images, names))
    return markup.verdict(headline, _rule(inspector), doubts, steps)


def _inspected(inspection: Inspection) -> str:
    from scipy.stats import binom

    inspector, count, total = inspection.inspector, inspection.suspect.sum(), len(inspection.scores)
    headline = f"{count:,} of {counted(total)} {'is' if count == 1 else 'are'} suspect."
    steps = ["Check the suspect parts by hand. The worst are below, and their maps show where."]
    # With few good pictures, the threshold's own rate of false alarms is uncertain too.
    groups = inspector.good.group_count
    rate = min(max(inspector.false_alarms, 1 / (groups + 1)) + 1 / (groups + 1), 1)
    if not count:
        headline = "This picture passes." if total == 1 else f"All {total:,} pictures pass."
        steps = ["Nothing needs checking. The pictures that came closest to failing are below."]
    elif binom.sf(count - 1, total, rate) < 0.01:
        steps.append(
            "False alarms alone would not give so many suspects. If the parts are good, the light "
            f"or camera may have changed: teach it the new look with {code('convkernels add')}."
        )
    return markup.verdict(headline, _rule(inspector), _sentences(inspector.shortfall()), steps)


def _tested(inspection: Inspection) -> str:
    figures: dict[str, Any] = inspection.summary()
    inspector, found, details, steps = inspection.inspector, [], [], []
    for key, verb, kind in ("caught", "catches", "defective"), ("false_alarms", "stops", "good"):
        if figures[key] is not None:
            count = round(figures[key] * figures[kind])
            found.append(f"{verb} {count:,} of {counted(figures[kind], f'{kind} picture')}")
            low, high = figures[f"{key}_interval"]
            details.append(
                f"Of {kind} pictures it {verb} {figures[key]:.1%} (95% interval {low:.0%} to "
                f"{high:.0%})."
            )
    areas = {"pictures": figures["auroc"], "pixels": figures["pixel_auroc"]}
    if known := [f"{area:.1%} for {name}" for name, area in areas.items() if area is not None]:
        details.append(f"The AUROC is {' and '.join(known)}, where 50% is chance and 100% perfect.")
    if figures["caught"] is not None and figures["caught"] < 1 - _MANY_MISSED:
        backbone = f", {code('--backbone dinov2')}" * (not inspector.parameters.get("backbone"))
        steps.append(
            f"Look at the missed defects below. To catch more, try more good pictures{backbone} "
            f"or a higher {code('--false-alarms')}."
        )
    if figures["good"] and figures["false_alarms_interval"][0] > inspector.false_alarms:
        steps.append(
            "Look at the false alarms below, which are more than was asked for. Learn from more "
            "good pictures like them."
        )
    steps.append(
        f"If that is good enough, save an inspector with {code('convkernels fit --inspect')}."
    )
    detail = f"{' '.join(details)}</p><p>{_rule(inspector)}"
    return markup.verdict(
        f"It {', and '.join(found)}.", detail, _sentences(inspector.shortfall()), steps
    )


def _rule(inspector: Inspector) -> str:
    promise = (
        f" At most about {100 * inspector.false_alarms:g}% of good pictures will be, so long as "
        "they are like those that it learned from."
    )
    rule = f"A picture is suspect if its score is over {inspector.threshold:.2f}."
    return rule + promise * (not inspector.shortfall())


def _sentences(*doubts: str | None) -> list[str]:
    return [f"{text[0].upper()}{text[1:]}." for text in doubts if text]
