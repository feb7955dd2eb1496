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


@pytest.mark.parametrize(("flip", "share"), [(False, 0), (True, 0.5)])
def test_flips_mirror_half_of_the_images_left_to_right(flip, share):
    image, seen = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]]), []
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 1))
    model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0].flatten(1).tolist()))
    list(train(model, image.repeat(400, 1, 1, 1), torch.zeros(400).long(), 1, 150, flip, seed=0))
    mirrored = seen.count([2, 1, 4, 3])
    assert mirrored + seen.count([1, 2, 3, 4]) == 400
    assert mirrored == pytest.approx(400 * share, rel=0.15)
