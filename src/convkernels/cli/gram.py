"""``convkernels gram``"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from .destinations import check_writable
from .method import MethodOptions
from .options import DryRun, Json, RuntimeOptions
from .output import may_start, say, say_json
from .source import Source


def gram(
    source: Source,
    options: MethodOptions,
    running: RuntimeOptions,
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
    from ..gram.store import fill
    from ..method import prepare, splits
    from ..method.exact import ExactJob

    check_writable(npy, inputs=[source.data, source.labels, options.network], store=out)
    dataset = source.load(labelled=False)
    images = splits.first(dataset.train, source.train, "--train").images
    with running.connected(out) as runtime:
        job = prepare(options.parsed().method(dataset.train.images), images, runtime)
        if not isinstance(job, ExactJob):
            raise ValueError("gram computes the exact matrix; leave --rank out")
        if not may_start(replace(job, solved=False), dry_run, as_json):
            return
        (matrix,) = fill(out, job.train)
        if npy is not None:
            matrix.export(npy)
    if as_json:
        say_json({"store": str(out), "shape": matrix.shape, "dtype": options.dtype})
    else:
        say(f"{out} holds the whole {len(images):,} × {len(images):,} matrix.")
