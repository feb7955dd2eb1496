import pytest
import torch
from torch import nn

from convkernels.nn.blur_cnn import blur_cnn, learning_rate, train

IMAGES = torch.randn(8, 3, 6, 6, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(8) % 2


def test_the_schedule_is_the_papers_and_scales():
    rates = [learning_rate(epoch, 80) for epoch in range(80)]
    assert rates == pytest.approx([0.1] * 40 + [0.01] * 20 + [0.001] * 20)
    assert [learning_rate(epoch, 4) for epoch in range(4)] == pytest.approx([0.1, 0.1, 0.01, 0.001])


def test_training_moves_ten_convolutions_and_not_the_last_layer():
    start, model = (blur_cnn((6, 6, 3), 2, width=4, radius=1, seed=0) for _ in range(2))
    assert list(train(model, IMAGES, LABELS, 2, batch_size=4, flip=False, seed=0)) == [0, 1]
    moved = [
        not torch.equal(before.weight, after.weight)
        for before, after in zip(start, model, strict=True)
        if isinstance(after, nn.Conv2d | nn.Linear)
    ]
    assert moved == [True] * 10 + [False]


@pytest.mark.parametrize(("radius", "invariant"), [(None, True), (1, False)])
def test_only_global_pooling_ignores_circular_shifts(radius, invariant):
    model = blur_cnn((6, 6, 3), 2, width=4, radius=radius, seed=0)
    assert torch.allclose(model(IMAGES), model(IMAGES.roll((1, 2), (2, 3))), atol=1e-4) == invariant
