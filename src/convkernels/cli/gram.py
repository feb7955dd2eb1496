"""``convkernels gram``"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from .destinations import check_writable
from .method import MethodOptions
from .options import DryRun, Json, RuntimeOptions
from .output import may_start, say, say_json
from .source import Source, first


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

    The default network is `lap`. With that named and the same options, `evaluate --store` reuses
    the matrix, if the data has its own test split.
    """
    from ..exact.gram.store import fill
    from ..learning.fitting import Job
    from ..learning.recipes import ExactRecipe

    check_writable(npy, inputs=[source.data, source.labels, options.network], store=out)
    options = replace(options, network=options.network or "lap")
    dataset = source.load(labelled=False)
    images = first(dataset.train, source.train, "--train").images
    with running.connected(out) as runtime:
        job = Job(options.request(None, dataset.train.images), images, None, runtime)
        if not isinstance(job.recipe, ExactRecipe):
            raise ValueError("gram computes an exact matrix; leave --rank out, and name no auto")
        if not may_start(job, dry_run, as_json, solved=False):
            return
        (matrix,) = fill(out, job.recipe.kernel.gram(images, runtime))
        if npy is not None:
            matrix.export(npy)
    if as_json:
        say_json({"store": str(out), "shape": matrix.shape, "dtype": options.dtype})
    else:
        say(f"{out} holds the whole {len(images):,} × {len(images):,} matrix.")
