"""Writers of the formats, which share no code with the readers."""

import gzip
import struct
import tarfile
import zlib

import numpy as np
from PIL import Image

from convkernels.data.labelling import Labelling
from convkernels.data.loading import load_framed
from convkernels.data.pictures import Frame


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def idx_bytes(array, code=0x08):
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_idx(folder, suffix=".gz"):
    """Six training images labelled 0..5, and three test images labelled 7..9."""
    folder.mkdir(parents=True, exist_ok=True)
    images = pixels(9, 5, 4)
    arrays = {
        "train-images-idx3-ubyte": images[:6],
        "train-labels-idx1-ubyte": np.arange(6, dtype=np.uint8),
        "t10k-images-idx3-ubyte": images[6:],
        "t10k-labels-idx1-ubyte": np.arange(7, 10, dtype=np.uint8),
    }
    for name, array in arrays.items():
        content = idx_bytes(array)
        (folder / (name + suffix)).write_bytes(gzip.compress(content) if suffix else content)
    return images[..., None]


def cifar_rows(images):
    return np.array([np.concatenate([one[..., c].ravel() for c in range(3)]) for one in images])


def cifar_bytes(images, *labels):
    return np.column_stack([*labels, cifar_rows(images)]).astype(np.uint8).tobytes()


def pack(folder, path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(folder, folder.name)
    return path


def png_bytes(samples, bits):
    """Of (H, W, C) samples: grey, grey and alpha, RGB or RGBA."""

    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    height, width, channels = samples.shape
    digits = samples.reshape(height, -1, 1).astype(int) >> np.arange(bits)[::-1] & 1
    rows = b"".join(b"\0" + np.packbits(row).tobytes() for row in digits)
    header = struct.pack(">IIBB3x", width, height, bits, [0, 4, 2, 6][channels - 1])
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def write_pictures(root, *names):
    """Flat grey pictures, the n-th with the value n."""
    for value, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), value).save(root / name, "PNG")


def values(split):
    return split.images[:, 0, 0, 0].tolist()


def load_for_a_model(root, size=(4, 4), channels=1, known=()):
    """As `predict` does, for a model of bytes."""
    frame = Frame(size, channels, eight_bits=True)
    return load_framed(root, frame, Labelling(predicting=True, known=known))
