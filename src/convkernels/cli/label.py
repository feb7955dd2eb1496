"""``convkernels label``"""

import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from .destinations import check_writable
from .options import FindCopies, Groups, LabelColumn, option
from .output import say, tell


def label(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder of pictures.")],
    out: Annotated[
        Path | None,
        typer.Option(
            help="The table of labels, resumed if it exists; FOLDER/labels.csv by default.",
            metavar="FILE.csv",
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model",
            help="Where the page saves the model, with NAME-guesses.csv beside it. By default it "
            "is named after the folder.",
            metavar="NAME.model",
        ),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            help="Add a pretrained network's features, as in `fit`. Use dinov2 for photographs.",
            metavar="NAME",
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        option("Data", "Start from this table of labels, and leave it as it is.", metavar="FILE"),
    ] = None,
    label_column: LabelColumn = None,
    ignore_folders: Annotated[
        bool, option("Data", "The subfolders are not classes.", "--ignore-folders")
    ] = False,
    groups: Groups = None,
    find_copies: FindCopies = True,
    port: Annotated[
        int,
        option("Running", "The page's port; 0 takes a free one.", min=0, max=65535, metavar="N"),
    ] = 0,
    browser: Annotated[bool, option("Running", "Open the page in a browser.")] = True,
    jobs: Annotated[
        int | None, option("Running", "The most threads to use.", min=1, metavar="N")
    ] = None,
    memory: Annotated[
        float | None,
        option(
            "Running", "A budget in GB; by default most of what is free.", min=0.001, metavar="GB"
        ),
    ] = None,
) -> None:
    """Label a folder of pictures on a local web page, which learns as you go and says when to stop.

    Each label is saved at once, and the pictures are never changed. It needs the extra `page`.
    """
    import webbrowser
    from threading import Thread

    import numpy as np

    from ..data.grouping import groups_of
    from ..page.desk import Desk
    from ..page.folder import Folder, Settings
    from ..page.saving import Outputs
    from ..page.server import Site, serving
    from ..page.start import folder_labels, open_folder

    folder = folder.expanduser()
    out, model = out or folder / "labels.csv", model or Path(f"{folder.resolve().name}.model")
    if out.suffix not in (".csv", ".tsv"):
        raise ValueError(f"--out is the table of labels, and {out} must end in .csv or .tsv")
    names, sheet = open_folder(folder, out, labels, label_column)
    outputs = Outputs(model, model.with_name(f"{model.stem}-guesses.csv"))
    check_writable(out, *outputs, inputs=[])
    check_writable(*outputs, inputs=[folder, labels])
    given = {} if ignore_folders else folder_labels(names, sheet)
    named = None
    if groups is not None:
        table = labels or (out if out.exists() and out.parent != folder else None)
        found = groups_of(np.array(names), groups, str(folder), table)
        named = dict(zip(names, found, strict=True))

    settings = Settings(backbone, find_copies, jobs, None if memory is None else int(1e9 * memory))
    site = Site(folder, out, settings, outputs)
    if given:
        site.notes.append(
            f"{len(given):,} labels are taken from the subfolders' names. If those aren't classes, "
            "start again with --ignore-folders."
        )
    cache = out.with_name(f".{out.name}.features")
    with serving(site, port) as address:
        say(f"Label at {address}")
        tell(" ".join([f"Labels are saved in {out}. Ctrl-C stops.", *site.notes]))
        if browser:  # opening some browsers waits until they close
            Thread(target=webbrowser.open, args=[address], daemon=True).start()
        site.opening.run(lambda: Desk(Folder(folder, names, settings, cache), sheet, given, named))
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(60)
    if out.exists():
        count = sum(bool(entry.label) for entry in sheet.entries.values())
        command = ["convkernels", "fit", folder, "--labels", out, "--out", model]
        carried = {"--label-column": label_column, "--groups": groups, "--backbone": backbone}
        command += [word for pair in carried.items() if pair[1] for word in pair]
        say(f"\n{out} has {count:,} labels. To fit a model of them:")
        say(f"  {shlex.join(map(str, command))}")
