import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.learning.inspection import Batch, Inspection, Settings, learn


class Page(HTMLParser):
    """A page's tags, pieces of text, headings and pictures. It must need no other file."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces, self.headings, self.pictures = [], [], [], []
        self.feed(html.partition("<body>")[2])
        self.text = "".join(self.pieces)
        self.opening = self.text.partition(self.headings[1])[0]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        for source in (value for key, value in attributes if key in ("src", "href")):
            content = base64.b64decode(source.split(";base64,")[1])
            self.pictures.append(np.asarray(Image.open(io.BytesIO(content))))

    def handle_data(self, data):
        self.pieces.append(data)
        if self.tags[-1:] == ["h2"] and data.strip():
            self.headings.append(data)


@pytest.fixture
def read():
    return Page


@pytest.fixture(scope="session")
def inspection():
    """Four good parts, and then one with a faint spot and one with a glaring spot."""
    parts, runtime = np.random.default_rng(0).normal(120, 8, (30, 32, 48, 1)), Runtime("cpu", 1)
    parts[-2:, 8:14, 30:36] += np.reshape([25, 110], (2, 1, 1, 1))
    parts = parts.clip(0, 255).astype(np.uint8)
    inspector = learn(Settings(effort="low"), Batch(parts[:24]), runtime)
    return Inspection(inspector, Pictures(parts[24:], runtime))
