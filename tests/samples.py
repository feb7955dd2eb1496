"""A few small Fashion-MNIST pictures."""

from convkernels import data

_SAMPLE = data.sample()
X, Y = data.resize(_SAMPLE.train.images[:90], 10), _SAMPLE.train.labels[:90]
X_TEST, Y_TEST = data.resize(_SAMPLE.test.images[:70], 10), _SAMPLE.test.labels[:70]

NASTY = "=<b>&é"  # a name that neither a page nor a spreadsheet may act on
