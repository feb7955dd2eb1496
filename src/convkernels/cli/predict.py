"""``convkernels predict``"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from . import inspect
from .destinations import check_folder, check_writable
from .options import ChannelAxis, Data, Json, Model, Report, RuntimeOptions, option
from .output import say_json, tell, write_text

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
            help="Add the column set: labels that include the true one this often, such as 0.9.",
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
            help="Add the column unfamiliar: a score over 1 marks a picture as unusual.",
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
    verdicts: inspect.VerdictOptions,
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
    channel_axis: ChannelAxis = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Label pictures with a saved model, as a CSV of file, label and probability.

    A model of measurements gives file, value and std. An inspector gives file, score and verdict.
    """
    from .. import report as reports
    from ..data.labelling import Labelling
    from ..data.loading import load_framed
    from ..data.pictures import refuse
    from ..features import Pictures
    from ..learning.files import model_file
    from ..learning.inspection import Inspector
    from ..learning.review.prediction import Prediction

    check_writable(out, report, inputs=[model, data])
    check_folder(maps, data)
    fitted = model_file.read(model)
    verdicts.check(fitted, data, maps)
    if isinstance(fitted, Inspector):
        wanted.refuse(
            [name for name in vars(wanted) if name != "details"], f"{model} is an inspector"
        )
    elif fitted.classes is None:
        wanted.refuse(["top", "coverage", "catch"], f"{model} predicts measurements")
    if maps and not isinstance(fitted, Inspector) and fitted.kernel.network != "auto":
        raise ValueError(f"--maps needs an inspector or the network auto, and {model} has another")
    axis = "auto" if channel_axis is None else channel_axis
    dataset = load_framed(data, fitted.intake.frame, Labelling(predicting=True), axis)
    refuse(Path(data), dataset.unreadable, len(dataset.train) + len(dataset.unreadable))
    chosen = dataset.test if dataset.test is not None and split == "test" else dataset.train
    if dataset.test is not None:
        tell(f"Labelling the {split} split; --split chooses.")

    with running.connected() as runtime:
        pictures = Pictures(fitted.intake.admit(chosen.images, chosen.sizes), runtime)
        found: Any
        page: Any
        if isinstance(fitted, Inspector):
            found, page = verdicts.inspection(fitted, pictures, chosen), reports.inspection_page
            columns, extras, remarks = inspect.predicted(found, chosen, verdicts, wanted.details)
        else:
            found, page = Prediction(fitted, pictures), reports.prediction_page
            columns, extras, remarks = _predicted(found, chosen, wanted)
        columns = {"file": chosen.names.tolist()} | columns
        if out is not None:
            write_text(out, reports.render_csv(columns))
        if as_json:
            rows = zip(*columns.values(), strict=True)
            say_json({"predictions": [dict(zip(columns, x, strict=True)) for x in rows]} | extras)
        elif out is None:
            print(reports.render_csv(columns), end="")
        if maps is not None:
            reports.write_maps(maps.expanduser(), found, chosen.names)
            tell(f"Wrote {len(chosen):,} maps in {maps}")
        if report is not None:
            write_text(report, page(data, found, chosen.names))
    for remark in remarks:
        tell(remark, None)


def _predicted(
    prediction: "Prediction", chosen: "Split", wanted: Columns
) -> tuple[dict[str, list], dict[str, Any], list[str]]:
    """The table's columns, the other entries for JSON, and remarks."""
    import numpy as np

    from ..data.labels import as_known
    from ..learning.model.examples import same_labels
    from ..learning.review import advice, decisions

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
    if wanted.coverage is not None:
        sets = decisions.prediction_sets(model, prediction.chances, wanted.coverage, runtime)
        names, order = np.asarray(model.classes).astype(str), np.argsort(-prediction.chances)
        columns["set"] = ["|".join(names[o[own[o]]]) for own, o in zip(sets, order, strict=True)]
    if catch is not None:
        columns["flagged"] = (prediction.chances[:, catch.column] > catch.threshold).tolist()
        remarks.append(
            f"{sum(columns['flagged']):,} pictures are flagged, with a probability over "
            f"{catch.threshold:.3g}. Expect that of {catch.false_alarms:.0%} of the other classes'."
        )
    if wanted.details:
        columns["unfamiliar"] = prediction.unfamiliar.round(3).tolist()
    # A model that has no watch would take seconds to make one, so it must be asked to.
    strange = (
        int(np.sum(prediction.unfamiliar > 1)) if wanted.details or model.memory_bank else None
    )
    next_ones = []
    if wanted.label_next:
        rows = advice.to_label(model, prediction.pictures, prediction.scores, wanted.label_next)
        next_ones = chosen.names[rows].tolist()
        remarks.append("Label these next:\n  " + "\n  ".join(next_ones))
    if chosen.labels is not None and model.classes is not None:
        labels = as_known(chosen.labels, model.classes, model.examples.class_names)
        if share_right := same_labels(labels, np.array(columns["label"])).mean():
            remarks.append(
                f"{share_right:.1%} of the {len(chosen):,} predictions match the data's own labels."
            )
    return columns, {"unfamiliar": strange, "label_next": next_ones}, remarks
