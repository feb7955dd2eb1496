"""``convkernels predict``"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .destinations import check_folder, check_writable
from .options import (
    ChannelAxis,
    Data,
    Json,
    LabelColumn,
    Labels,
    Model,
    Report,
    RuntimeOptions,
    option,
)
from .output import say_csv, say_json, tell, write_text
from .scoring import scored
from .verdicts import VerdictOptions

if TYPE_CHECKING:
    from ..data import Split
    from ..learning.review.prediction import Prediction


@dataclass(frozen=True)
class Columns:
    """What to say of each picture, beyond its label or value."""

    top: Annotated[int, typer.Option(help="The K likeliest labels.", min=1, metavar="K")] = 1
    coverage: Annotated[
        float | None,
        typer.Option(
            help="Add the column set, or for measurements low and high, which hold the truth this "
            "often, such as 0.9.",
            metavar="SHARE",
        ),
    ] = None
    catch: Annotated[
        str | None,
        typer.Option(
            help="Add the column flagged, which catches this share of a class: cracked=0.95.",
            metavar="LABEL=SHARE",
        ),
    ] = None
    details: Annotated[
        bool,
        typer.Option(
            "--details",
            help="Add the column unfamiliar: a score over 1 marks a picture as unusual. "
            "An inspector adds the area and the box of the defects.",
        ),
    ] = False
    label_next: Annotated[
        int | None,
        typer.Option(help="Name the N pictures most worth labelling.", min=1, metavar="N"),
    ] = None

    def refuse(self, names: list[str], why: str) -> None:
        for name in (name for name in names if getattr(self, name) != getattr(Columns(), name)):
            raise ValueError(f"--{name.replace('_', '-')} is for a model of classes, and {why}")


def predict(
    model: Model,
    data: Data,
    running: RuntimeOptions,
    wanted: Columns,
    verdicts: VerdictOptions,
    out: Annotated[
        Path | None,
        typer.Option(
            help="Where to write the CSV. By default, standard output.", metavar="FILE.csv"
        ),
    ] = None,
    maps: Annotated[
        Path | None,
        typer.Option(help="Draw each picture's heat map, or map of evidence.", metavar="FOLDER"),
    ] = None,
    split: Annotated[
        Literal["train", "test"],
        option("Data", "train or test, for data that has both.", metavar="NAME"),
    ] = "test",
    labels: Labels = None,
    label_column: LabelColumn = None,
    channel_axis: ChannelAxis = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Label pictures with a saved model, as a CSV of file, label and probability.

    A model of measurements gives file, value and std. An inspector gives file, score and verdict.
    Pictures that have labels are scored. One that can't be read gets no row, and makes the exit
    status 1.
    """
    from .. import report as reports
    from ..data.labelling import Labelling
    from ..data.loading import load_framed
    from ..data.pictures import refuse
    from ..features import Pictures
    from ..learning.files import model_file
    from ..learning.inspection import Inspector
    from ..learning.review.prediction import Prediction
    from ..report.maps import drawing_paths

    check_writable(out, report, inputs=[model, data, labels])
    check_folder(maps, data)
    fitted = model_file.read(model)
    verdicts.check(fitted, data, maps)
    if isinstance(fitted, Inspector):
        wanted.refuse(
            [name for name in vars(wanted) if name != "details"], f"{model} is an inspector"
        )
    elif fitted.classes is None:
        wanted.refuse(["top", "catch"], f"{model} predicts measurements")
    if maps and not isinstance(fitted, Inspector) and not fitted.kernel.has_evidence:
        raise ValueError(f"--maps needs an inspector or the network auto, and {model} has another")
    axis = "auto" if channel_axis is None else channel_axis
    labelling = Labelling(labels, label_column, predicting=True)
    dataset = load_framed(data, fitted.intake.frame, labelling, axis)
    total = len(dataset.train) + len(dataset.test or ()) + len(dataset.unreadable)
    chosen = dataset.test if dataset.test is not None and split == "test" else dataset.train
    if dataset.test is not None:
        tell(f"Labelling the {split} split; --split chooses.")
    if len(chosen) == 0:
        refuse(Path(data), dataset.unreadable, total)
    if labelling.is_named and chosen.labels is None:
        raise ValueError(f"{labels or data} has no label for any of these pictures")
    if maps is not None:
        drawing_paths(maps.expanduser(), chosen.names)

    with running.connected() as runtime:
        pictures = Pictures(fitted.intake.admit(chosen.images, chosen.sizes), runtime)
        found: Any
        page: Any
        if isinstance(fitted, Inspector):
            found, page = (
                verdicts.inspection(fitted, pictures, chosen, data),
                reports.inspection_page,
            )
            columns, extras, remarks = verdicts.predicted(found, chosen, data, wanted.details)
        else:
            found, page = Prediction(fitted, pictures), reports.prediction_page
            columns, extras, remarks = _predicted(found, chosen, wanted)
            figures, said = scored(fitted, chosen, dataset.label_title, columns)
            extras, remarks = extras | figures, remarks + said
        columns = {"file": chosen.names.tolist()} | columns
        if out is not None:
            write_text(out, reports.render_csv(columns))
        if as_json:
            rows = zip(*columns.values(), strict=True)
            extras |= {"unreadable": dataset.unreadable} if dataset.unreadable else {}
            say_json({"predictions": [dict(zip(columns, x, strict=True)) for x in rows]} | extras)
        elif out is None:
            say_csv(reports.render_csv(columns))
        if maps is not None:
            reports.write_maps(maps.expanduser(), found, chosen.names)
            tell(f"Wrote {len(chosen):,} maps in {maps}")
        if report is not None:
            write_text(report, page(data, found, chosen.names))
    for remark in remarks:
        tell(remark, None)
    refuse(Path(data), dataset.unreadable, total)


def _predicted(
    prediction: "Prediction", chosen: "Split", wanted: Columns
) -> tuple[dict[str, list], dict[str, Any], list[str]]:
    """The table's columns, the other entries for JSON, and remarks."""
    import numpy as np

    from ..learning.review import advice, decisions
    from ..report.table import render_set

    model, runtime, remarks = prediction.model, prediction.pictures.runtime, []
    catch = None
    if wanted.catch is not None:  # before the work, since it may be refused
        label, _, share = wanted.catch.rpartition("=")
        if not label or not share.replace(".", "", 1).isdecimal():
            raise ValueError(
                f"--catch takes LABEL=SHARE, such as cracked=0.95, got {wanted.catch!r}"
            )
        catch = decisions.catching(model, label, float(share), runtime)
    columns = prediction.columns(wanted.top)
    if wanted.coverage is not None and model.classes is None:
        columns |= prediction.interval_columns(wanted.coverage)
    elif wanted.coverage is not None:
        sets = decisions.prediction_sets(model, prediction.pictures, wanted.coverage)
        names, order = np.asarray(model.classes).astype(str), np.argsort(-prediction.chances)
        columns["set"] = [render_set(names[o[own[o]]]) for own, o in zip(sets, order, strict=True)]
    if catch is not None:
        columns["flagged"] = (prediction.chances[:, catch.column] > catch.threshold).tolist()
        remarks.append(
            f"{sum(columns['flagged']):,} pictures are flagged, with a probability over "
            f"{catch.threshold:.3g}. Expect that of {catch.false_alarms:.0%} of the other classes'."
        )
    if wanted.details:
        columns["unfamiliar"] = prediction.unfamiliar.round(3).tolist()
    # A model that has no memory bank would take seconds to make one, so it must be asked to.
    strange = (
        int(np.sum(prediction.unfamiliar > 1)) if wanted.details or model.memory_bank else None
    )
    next_ones = []
    if wanted.label_next:
        rows = advice.to_label(model, prediction.pictures, prediction.predicted, wanted.label_next)
        next_ones = chosen.names[rows].tolist()
        remarks.append("Label these next:\n  " + "\n  ".join(next_ones))
    return columns, {"unfamiliar": strange, "label_next": next_ones}, remarks
