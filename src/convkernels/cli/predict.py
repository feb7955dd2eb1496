"""``convkernels predict``"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .destinations import check_writable
from .options import ChannelAxis, Data, RuntimeOptions, option
from .output import tell, write_text


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    data: Data,
    running: RuntimeOptions,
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
    import numpy as np

    from ..data.loading import load_like
    from ..method import model_file
    from ..method.labels import same_labels
    from ..report import prediction_columns, render_csv

    check_writable(out, inputs=[model, data])
    fitted, _ = model_file.read(model, "KernelClassifier")
    dataset = load_like(data, fitted.images, "auto" if channel_axis is None else channel_axis)
    chosen = dataset.test if dataset.test is not None and split == "test" else dataset.train
    if dataset.test is not None:
        tell(f"Labelling the {split} split; --split chooses.")

    with running.connected() as runtime:
        fitted.check(chosen.images)
        scores = fitted.scores(chosen.images, runtime)
    columns = prediction_columns(fitted, chosen.names, scores)
    if out is None:
        print(render_csv(columns), end="")
    else:
        write_text(out, render_csv(columns))
    labels = np.array(columns["label"])
    if chosen.labels is not None and (agree := same_labels(chosen.labels, labels)).any():
        tell(f"{agree.mean():.1%} of the {len(chosen):,} predictions match the data's own labels.")
