"""The groups of mirrorings and turns that a kernel can be averaged over."""

from typing import Any

from .checks import flag, one_of

# A view of an image is the sum of what is done to it, in this order.
MIRRORED, UPSIDE_DOWN, TRANSPOSED = 1, 2, 4

GROUPS = {
    "none": (0,),
    "mirror": (0, MIRRORED),
    "mirrors": (0, MIRRORED, UPSIDE_DOWN, MIRRORED + UPSIDE_DOWN),
    "turns": (0, MIRRORED + TRANSPOSED, MIRRORED + UPSIDE_DOWN, UPSIDE_DOWN + TRANSPOSED),
    "all": tuple(range(8)),
}


def group_name(flip: object, symmetry: str | None = None) -> str:
    """The group that the two public arguments mean. ``flip=True`` is the mirror."""
    if symmetry is None:
        return "mirror" if flag("flip", flip) else "none"
    one_of("symmetry", symmetry, tuple(GROUPS))
    if flag("flip", flip) and MIRRORED not in GROUPS[symmetry]:
        raise ValueError(f"flip asks for the mirror, which the symmetry {symmetry!r} leaves out")
    return symmetry


def check_fits(group: str, image_shape: tuple[int, ...]) -> None:
    height, width = image_shape[:2]
    if height != width and max(GROUPS[group]) >= TRANSPOSED:
        raise ValueError(
            f"the symmetry {group!r} has quarter turns, which need square images, and these are "
            f"{height}×{width}; resize them, or use 'mirrors'"
        )


def unview(images: Any, which: int) -> Any:
    """The images of which these are that view."""
    return view(view(images, which & TRANSPOSED), which & ~TRANSPOSED)


def view(images: Any, which: int) -> Any:
    """One view of (N, H, W, ...) images, without a copy."""
    images = images[:, :, ::-1] if which & MIRRORED else images
    images = images[:, ::-1] if which & UPSIDE_DOWN else images
    return images.swapaxes(1, 2) if which & TRANSPOSED else images
