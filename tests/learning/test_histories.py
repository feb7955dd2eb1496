"""Whatever the order of fit, add, save and load, a model is the dense solve of what it was told."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import convkernels as ck
from tests.learning import dense
from tests.learning.pictures import NET, QUICK, blobs

POOL, NEW = blobs(27, 6), np.arange(24, 27)
KINDS = {"exact": {"network": NET}, "rank": {"network": NET, "rank": 4}, "auto": QUICK}

# For each picture: its label, weight and group.
facts = st.tuples(st.integers(0, 3), st.sampled_from([1.0, 0.5, 3.0]), st.integers(0, 9))
batches = st.dictionaries(st.integers(0, 23), facts, min_size=1, max_size=6)


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path, self.saved = Path(self.folder.name, "a.model"), None

    def teardown(self):
        self.folder.cleanup()

    @initialize(kind=st.sampled_from(list(KINDS)), classifies=st.booleans(), batch=batches)
    def begin(self, kind, classifies, batch):
        self.type = ck.KernelClassifier if classifies else ck.KernelRegressor
        self.model, self.is_centred = self.type(alpha=0.1, **KINDS[kind]), kind == "auto"
        self.fit(batch)

    @rule(batch=batches)
    def fit(self, batch):
        self.known = batch | {k: (k % 2, 1.0, 20 + k) for k in range(4)}
        self.tell(self.model.fit, self.known)
        self.kernel = dense.kernel_of(self.model, POOL)

    @rule(batch=batches)
    def add(self, batch):
        self.known = self.known | batch
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*already in the model")
            self.tell(self.model.add, batch)
        self.kernel = dense.kernel_of(self.model, POOL)  # whose radius or reserve may have changed

    @rule()
    def save(self):
        self.model.save(self.path, keep_pictures=self.model.rank is not None)
        self.saved = self.known, self.kernel

    @precondition(lambda self: self.saved)
    @rule()
    def load(self):
        self.model, (self.known, self.kernel) = self.type.load(self.path), self.saved

    def tell(self, method, batch):
        labels, weights, groups = zip(*batch.values(), strict=True)
        method(POOL[list(batch)], labels, weights, groups=groups)

    @invariant()
    def predicts_as_a_dense_solve(self):
        rows = np.r_[list(self.known), NEW]
        labels, weights, groups = map(np.array, zip(*self.known.values(), strict=True))
        kernel, train = self.kernel[np.ix_(rows, rows)], np.arange(len(labels))
        warp = self.model._model.method.warp
        power = 2 if warp and warp.roots.all() else 1
        if self.type is ck.KernelClassifier:
            assert self.model.classes_.tolist() == sorted({*labels})
            targets, offset = (labels[:, None] == self.model.classes_) * 1.0, 0
        else:
            targets = labels[:, None] ** (1 / power)
            offset = np.average(targets[:, 0], weights=weights) * self.is_centred

        def decoded(fitted):  # no label is negative, so no prediction of auto's is
            return np.maximum(fitted + offset, 0) ** power if warp else fitted + offset

        problem, test = (targets - offset, 0.1 / weights), np.arange(len(labels), len(rows))
        mean = decoded(dense.posterior(kernel, train, test, *problem)[0])
        np.testing.assert_allclose(self.model._scores(POOL[NEW]), mean, atol=2e-3)
        left_out = self.model._model.leave_one_out(self.model._runtime)
        expected = decoded(dense.refitted(kernel, *problem, groups))
        np.testing.assert_allclose(left_out, expected, atol=2e-3)


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=15, stateful_step_count=8)
