"""``convkernels gram``"""

from pathlib import Path
from typing import Annotated

import typer

from .method import Model
from .options import Compute, DryRun, Json
from .output import check_writable, may_start, say, say_json
from .source import Source, first


def gram(
    source: Source,
    options: Model,
    compute: Compute,
    out: Annotated[Path, typer.Option(help="The store: a folder.", metavar="STORE")],
    npy: Annotated[
        Path | None, typer.Option(help="Also export the whole matrix.", metavar="FILE.npy")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Compute the training images' kernel matrix into a store. Running it again resumes.

    With the same options, `evaluate --store` reuses it, if the data has its own test split.
    """
    from ..estimators.cost import Job
    from ..gram.store import fill

    check_writable(npy, inputs=[source.data, source.labels, options.network])
    images = first(source.load(labelled=False).train, source.train, "--train").images
    with compute.connected() as runtime:
        job = Job.of(options.classifier(images, store=out, **runtime), images)._replace(
            solved=False
        )
        if not may_start(job, dry_run, as_json):
            return
        (matrix,) = fill(out, job.train)
        if npy is not None:
            matrix.export(npy)
    if as_json:
        say_json({"store": str(out), "shape": matrix.shape, "dtype": options.dtype})
    else:
        say(f"{out} holds the whole {len(images):,} × {len(images):,} matrix.")
