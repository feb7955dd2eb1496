"""``convkernels predict``"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .destinations import check_writable
from .options import ChannelAxis, Data, Json, Model, Report, RuntimeOptions, option
from .output import say_json, tell, write_text


def predict(
    model: Model,
    data: Data,
    running: RuntimeOptions,
    out: Annotated[
        Path | None, typer.Option(help="By default, standard output.", metavar="FILE.csv")
    ] = None,
    top: Annotated[int, typer.Option(help="The K likeliest labels.", min=1, metavar="K")] = 1,
    details: Annotated[
        bool,
        typer.Option(
            "--details", help="Add the column unfamiliar; over 1 is unlike the training pictures."
        ),
    ] = False,
    label_next: Annotated[
        int | None,
        typer.Option(help="Name the N pictures most worth labelling.", min=1, metavar="N"),
    ] = None,
    split: Annotated[
        Literal["train", "test"],
        option("Data", "train or test, for data that has both.", metavar="NAME"),
    ] = "test",
    channel_axis: ChannelAxis = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Label images with a saved model, as a CSV of file, label and probability.

    A model of measurements gives file, value and std.
    """
    import numpy as np

    from ..data.loading import load_framed
    from ..method import model_file
    from ..method.labels import same_labels
    from ..method.prediction import Prediction
    from ..report import prediction_page, render_csv

    check_writable(out, report, inputs=[model, data])
    fitted, _ = model_file.read(model)
    if top > 1 and fitted.classes is None:
        raise ValueError(f"--top ranks classes, and {model} predicts measurements")
    axis = "auto" if channel_axis is None else channel_axis
    dataset = load_framed(data, fitted.frame, None, axis, predicting=True)
    chosen = dataset.test if dataset.test is not None and split == "test" else dataset.train
    if dataset.test is not None:
        tell(f"Labelling the {split} split; --split chooses.")

    with running.connected() as runtime:
        fitted.check(chosen.images)
        prediction = Prediction(fitted, chosen.images, runtime)
        columns = prediction.columns(chosen.names, top, details)
        # A model that has no lookout would take seconds to make one, so it must be asked to.
        strange = int(np.sum(prediction.unfamiliar > 1)) if details or fitted.watching else None
        wanted = chosen.names[prediction.to_label(label_next)].tolist() if label_next else []
        if out is not None:
            write_text(out, render_csv(columns))
        if as_json:
            rows = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
            say_json({"predictions": rows, "unfamiliar": strange, "label_next": wanted})
        elif out is None:
            print(render_csv(columns), end="")
        if report is not None:
            write_text(report, prediction_page(data, prediction, chosen.names))
    if wanted and not as_json:
        tell("Label these next:\n  " + "\n  ".join(wanted), None)
    if chosen.labels is not None and "label" in columns:
        agree = same_labels(chosen.labels, np.array(columns["label"]))
        if share := agree.mean():
            tell(f"{share:.1%} of the {len(chosen):,} predictions match the data's own labels.")
