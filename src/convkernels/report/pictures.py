"""Pictures within a page."""

import base64
import io
from html import escape

import numpy as np
from PIL import Image

_SIDE = 256  # twice what is shown, for dense screens
_FOR, _AGAINST = (255, 90, 0), (0, 120, 255)


class Album:
    """Draws images on the scale of brightness of those that it was made with."""

    def __init__(self, images: np.ndarray, names: np.ndarray | None = None) -> None:
        self.images, self.names = images, np.arange(len(images)) if names is None else names
        self.low, self.high = float(images.min()), float(images.max())

    def figure(self, index: int, note: str = "", subject: bool = False) -> str:
        """``note`` is HTML."""
        caption = escape(str(self.names[index]))
        caption += f'<br><span class="quiet">{note}</span>' * bool(note)
        return _figure(self._shades(index), caption, "subject" * subject)

    def evidence(self, index: int, amounts: np.ndarray, caption: str) -> str:
        """The image in grey, tinted by amounts that may be of another size."""
        grey = self._shades(index).mean(axis=2, keepdims=True)
        amounts = np.asarray(Image.fromarray(amounts.astype(np.float32)).resize(grey.shape[1::-1]))
        signed = amounts[..., None] / (np.abs(amounts).max() or 1)
        tint, strength = np.where(signed > 0, _FOR, _AGAINST) / 255, 0.8 * np.abs(signed)
        return _figure((1 - strength) * grey + strength * tint, caption, "evidence")

    def _shades(self, index: int) -> np.ndarray:
        shades = np.clip((self.images[index] - self.low) / (self.high - self.low or 1), 0, 1)
        return shades if shades.shape[2] == 3 else shades.mean(axis=2, keepdims=True)


def _figure(shades: np.ndarray, caption: str, kind: str) -> str:
    pixels = np.round(255 * shades).astype(np.uint8)
    picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    picture.thumbnail((_SIDE, _SIDE), Image.Resampling.LANCZOS)
    picture.save(buffer := io.BytesIO(), "PNG")
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    kind += " tiny" * (max(picture.size) <= 64)
    return f'<figure class="{kind.strip()}"><img alt="" src="{source}">{caption}</figure>'
