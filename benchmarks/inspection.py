"""`KernelInspector` beside PatchCore, from 1, 8 and all of a set's good pictures.

    python benchmarks/inspection.py SET ... [--backbone dinov2] [--counts 1 8 0] [--validate]
    python benchmarks/inspection.py --false-alarms

A set is laid out as MVTec AD's is; see `convkernels evaluate --inspect`. The baseline is PatchCore
(Roth et al. 2022, arXiv 2106.08265) on an ImageNet ResNet-50, with a random tenth of the good
places in its bank. It needs the extra `pretrained`.

--validate      never reads the test split: defects are painted on a fifth of the good pictures.
--false-alarms  measures the rate of false alarms over 200 splits, with and without groups.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import convkernels as ck
from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.data.inspection import GOOD, load_parts
from convkernels.data.pictures import FULL_SIZE
from convkernels.data.resizing import resize, with_channels
from convkernels.features import Pictures


def ours(good, tested, backbone=None):
    inspector = ck.KernelInspector(backbone=backbone).fit(good)
    # score_samples and heat_maps would each make the features.
    return inspector._model(Pictures(tested, Runtime()), maps=True)


def patchcore(good, tested):
    import torch
    from torch.nn import functional
    from transformers import AutoModel

    network = AutoModel.from_pretrained("microsoft/resnet-50", use_safetensors=True).eval()

    def places(images):
        pixels = with_channels(resize(images, 224), 3, "") / np.float32(255)
        pixels = (pixels - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
        for batch in torch.tensor(pixels).permute(0, 3, 1, 2).split(8):
            x, grids = network.embedder(batch), []
            for stage in network.encoder.stages[:3]:
                grids.append(x := stage(x))
            grids = [functional.avg_pool2d(each, 3, 1, 1) for each in grids[1:]]
            grids[1] = functional.interpolate(grids[1], grids[0].shape[2:], mode="bilinear")
            yield torch.cat(grids, 1).permute(0, 2, 3, 1)

    with torch.inference_mode():
        step = 10 if len(good) > 8 else 1
        rows = (each.flatten(0, 2) for each in places(good))
        torch.manual_seed(0)
        bank = torch.cat([each[torch.randperm(len(each))[::step]] for each in rows])
        # One plain product for a batch: on more axes, cdist would copy the bank for each row.
        heat = torch.cat(
            [
                torch.cdist(each.flatten(0, 2), bank).amin(1).view(each.shape[:3])
                for each in places(tested)
            ]
        )
        maps = functional.interpolate(heat[:, None], tested.shape[1:3], mode="bilinear")[:, 0]
    return heat.amax((1, 2)).numpy(), gaussian_filter(maps.numpy(), (0, 3, 3))


def painted(images, seed=0):
    """The images and copies with a scratch, a speck, a stain or a misplaced piece; their masks."""
    rng, marked = np.random.default_rng(seed), np.repeat(images, 2, axis=0).astype(float)
    y, x = np.indices(size := images.shape[1:3])
    masks = np.zeros(marked.shape[:3], bool)
    for k, (image, mask) in enumerate(zip(marked, masks, strict=True)):
        top, left = rng.uniform(0.12, 0.88, 2) * size
        angle = rng.uniform(0, np.pi)
        length, width = [(25, 0.7), (2, 2), (14, 9), (30, 14)][k % 4]
        along = (y - top) * np.sin(angle) + (x - left) * np.cos(angle)
        across = (y - top) * np.cos(angle) - (x - left) * np.sin(angle)
        mask[...] = (along / length) ** 2 + (across / width) ** 2 < 1
        soft = gaussian_filter(mask.astype(float), min(0.5 + width / 5, 2))[..., None]
        if k % 4 == 3:
            image += soft * (np.roll(np.rot90(image, 2), rng.integers(10, 40, 2), (0, 1)) - image)
        else:
            image += soft * rng.choice([-1, 1]) * rng.uniform(0.15, 0.4) * image.mean()
    marked = np.clip(marked, 0, 255).astype(images.dtype)
    return np.concatenate([images, marked]), np.concatenate([0 * masks[: len(images)], masks]) > 0


def compare(path, options):
    good, tested, masks = load_parts(path, FULL_SIZE)
    good, defective, tested = good.images, tested.labels != GOOD, tested.images
    if options.validate:
        good, (tested, masks) = np.delete(good, np.s_[::5], axis=0), painted(good[::5])
        defective = masks.any(axis=(1, 2))
    methods = {"convkernels": ours}
    if options.backbone:
        methods[f"with {options.backbone}"] = lambda *both: ours(*both, options.backbone)
    if not options.validate:
        methods["PatchCore"] = patchcore
    for count in options.counts:
        for name, method in methods.items():
            start = time.perf_counter()
            scores, maps = method(good[: count or None], tested)
            seconds, every = time.perf_counter() - start, np.s_[:, ::3, ::3]
            areas = (defective, scores), (masks[every].ravel(), maps[every].ravel())
            figures = " | ".join(f"{100 * roc_auc_score(*each):.1f}" for each in areas)
            row = f"{path.stem} | {count or len(good)} | {name} | {figures} | {seconds:.0f}"
            print(f"| {row} |", flush=True)


def false_alarms(splits=200, rate=0.1):
    """Garments stand in for parts. A group is three noisy shots of one garment."""
    garments, rng = resize(data.sample().test.images, 12), np.random.default_rng(0)
    for shots in (1, 3):
        found = []
        for _ in range(splits):
            order = rng.permutation(len(garments))
            rows = np.r_[np.repeat(order[:29], shots), order[29:79]]
            images = garments[rows] + rng.normal(0, 4, garments[rows].shape)
            inspector = ck.KernelInspector(rate, effort="low")
            inspector.fit(images[:-50], groups=rows[:-50] if shots > 1 else None)
            found.append(np.mean(inspector.predict(images[-50:]) < 0))
        error = np.std(found) / splits**0.5
        print(f"{shots} in a group: {np.mean(found):.1%} ± {error:.1%}, for {rate:.0%} asked")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--counts", nargs="+", type=int, default=[1, 8, 0], help="0 is all")
    for flag in ("--validate", "--false-alarms"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "false alarms on")
    if options.sets:
        print("| Set | Good pictures | Method | AUROC of pictures | Of pixels | Seconds |")
    for path in options.sets:
        compare(path, options)
    if options.false_alarms:
        false_alarms()


if __name__ == "__main__":
    main()
