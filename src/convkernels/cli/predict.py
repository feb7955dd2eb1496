"""``convkernels predict``"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .options import ChannelAxis, Compute, Data, option
from .output import check_writable, tell, write_text


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    data: Data,
    compute: Compute,
    out: Annotated[
        Path | None, typer.Option(help="By default, standard output.", metavar="FILE.csv")
    ] = None,
    split: Annotated[
        Literal["train", "test"],
        option("Data", "train or test, for data that has both.", metavar="NAME"),
    ] = "test",
    channel_axis: ChannelAxis = None,
) -> None:
    """Label images with a saved model, as a CSV of file, label and probability."""
    from ..data import load
    from ..estimators import KernelClassifier
    from ..estimators.assessment import same_labels
    from ..estimators.classifier import class_names
    from ..report import render_csv

    check_writable(out, inputs=[model_file, data])
    model = KernelClassifier.load(model_file)
    height, width, channels = model.image_shape_
    dataset = load(
        data,
        size=(height, width),
        channels=channels if channels in (1, 3) else None,
        channel_axis="auto" if channel_axis is None else channel_axis,
    )
    chosen = dataset.test if dataset.test is not None and split == "test" else dataset.train
    if dataset.test is not None:
        tell(f"Labelling the {split} split; --split chooses.")

    with compute.connected() as runtime:
        chances = model.set_params(channel_axis=-1, **runtime).predict_proba(chosen.images)
    best = chances.argmax(axis=1)
    columns = {
        "file": chosen.names.tolist(),
        "label": model.classes_[best].tolist(),
        "probability": chances.max(axis=1).round(4).tolist(),
    }
    if names := class_names(model):
        columns["name"] = [names[index] for index in best]
    if out is None:
        print(render_csv(columns), end="")
    else:
        write_text(out, render_csv(columns))
    if (
        chosen.labels is not None
        and (agree := same_labels(chosen.labels, model.classes_[best])).any()
    ):
        tell(f"{agree.mean():.1%} of the {len(chosen):,} predictions match the data's own labels.")
