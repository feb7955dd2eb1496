"""The data sets that are known by name: finding a local copy, or downloading one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .._support.progress import Advance, track
from .errors import DataError, listing

SYSTEM_FOLDER = Path("/usr/share/datasets")  # Debian's dataset-* packages

_TIMEOUT = 30  # seconds of silence from the server


@dataclass(frozen=True)
class Remote:
    """Where a named data set's files can be downloaded."""

    url: str
    files: dict[str, str]  # SHA-256 by name
    unpacked: tuple[str, ...]  # what torchvision or tar leaves


def _idx_files(*checksums: str) -> dict[str, str]:
    kinds = ("images-idx3", "labels-idx1")
    names = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in kinds]
    return dict(zip(names, checksums, strict=True))


REMOTES = {
    "mnist": Remote(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        _idx_files(
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ),
        ("MNIST/raw",),
    ),
    "fashion-mnist": Remote(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _idx_files(
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
        ("FashionMNIST/raw",),
    ),
    "cifar10": Remote(
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            )
        },
        ("cifar-10-batches-bin", "cifar-10-batches-py", "cifar-10-python.tar.gz"),
    ),
    "cifar100": Remote(
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-100-binary.tar.gz": (
                "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
            )
        },
        ("cifar-100-binary", "cifar-100-python", "cifar-100-python.tar.gz"),
    ),
}


def known_name(text: str) -> str | None:
    """The data set that ``text`` spells, as "CIFAR-10" does "cifar10"."""
    bare = re.sub("[-_ ]", "", text.lower())
    return next((name for name in REMOTES if name.replace("-", "") == bare), None)


def locate(name: str) -> Path:
    """The folder or archive that holds the data set, downloaded if there is no copy yet."""
    remote, home = REMOTES[name], _home()
    folder = home / name
    # The two sets in idx files share their file names, so those count only in their own folder.
    archives = [file for file in remote.files if file.endswith(".tar.gz")]
    for place in (folder, home, SYSTEM_FOLDER / name):
        if not archives and place != home and _has_all(place, remote):
            return place
        for copy in (place / entry for entry in (*remote.unpacked, *archives)):
            if copy.exists() if archives else _has_all(copy, remote):
                return copy
    _download(name, remote, folder)
    return folder / archives[0] if archives else folder


def _home() -> Path:
    if chosen := os.environ.get("CONVKERNELS_DATA"):
        return Path(chosen).expanduser()
    import pooch

    return Path(pooch.os_cache("convkernels"))


def _has_all(folder: Path, remote: Remote) -> bool:
    paths = [folder / file for file in remote.files]
    return all(path.is_file() or path.with_suffix("").is_file() for path in paths)


def _download(name: str, remote: Remote, folder: Path) -> None:
    import pooch

    for file, checksum in remote.files.items():
        try:
            with track(f"Downloading {file}", 1) as advance:
                downloader = pooch.HTTPDownloader(
                    progressbar=_Bar(advance), chunk_size=1 << 16, timeout=_TIMEOUT
                )
                pooch.retrieve(
                    remote.url + file, f"sha256:{checksum}", file, folder, downloader=downloader
                )
        except (OSError, ValueError) as error:  # requests's errors are OSErrors
            cause = getattr(error, "strerror", None) or type(error).__name__
            if type(error) is ValueError:
                cause = f"{file} arrived with the wrong checksum"
            raise DataError(
                f"{name} has no local copy and could not be downloaded ({cause}); get "
                f"{listing(remote.files)} from {remote.url} into {folder}, or set "
                f"CONVKERNELS_DATA to a folder that has {name}/ in it"
            ) from None


class _Bar:
    """As much of tqdm's interface as Pooch uses."""

    def __init__(self, advance: Advance) -> None:
        self.advance, self.total = advance, 0

    def update(self, size: int) -> None:
        if self.total:
            self.advance(size / self.total)

    def reset(self) -> None:
        self.total = 0  # Pooch goes on to count the whole file again

    close = reset
