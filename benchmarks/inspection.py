"""`KernelInspector` beside the plain method and PatchCore, and its false alarms over many splits.

    python benchmarks/inspection.py SET ... [--backbone dinov2] [--patchcore] [--counts 1 8 0]
    python benchmarks/inspection.py SET ... --defects 8
    python benchmarks/inspection.py --false-alarms

A set is laid out as MVTec AD's is; see `convkernels evaluate --inspect`. The plain method keeps
every patch of DINOv2-small's last layer at 224×224, and scores a picture by the mean of its three
largest cosine distances. PatchCore (Roth et al. 2022, arXiv 2106.08265) is on an ImageNet
ResNet-50, with a random tenth of the good places in its bank. Both need the extra `pretrained`.

--validate      never reads the test split: defects are painted on a fifth of the good pictures.
--defects N     gives the inspector N of the test split's defects, and tests it on the others.
--false-alarms  measures the rate of false alarms over 200 splits, with groups and after `add`.
"""

import argparse
import copy
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import convkernels as ck
from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.data.inspection import GOOD, load_parts
from convkernels.data.labelling import Labelling
from convkernels.data.pictures import FULL_SIZE
from convkernels.data.resizing import resize, with_channels
from convkernels.features import Pictures
from convkernels.features.pictures import enlarged, resized
from convkernels.learning.inspection import Inspection

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # ImageNet's


def ours(good, tested, backbone=None):
    """Each method returns the scores, the heat maps, and its threshold if it has one."""
    inspector = ck.KernelInspector(backbone=backbone).fit(good)
    # score_samples and heat_maps would each make the features.
    found = Inspection(inspector._model, Pictures(tested, Runtime()))
    return found.scores, np.array(list(found.maps())), inspector.threshold_


def plain(good, tested):
    import torch
    from transformers import AutoModel

    network = AutoModel.from_pretrained("facebook/dinov2-small", use_safetensors=True).eval()

    def patches(images):
        for start in range(0, len(images), 4):
            pixels = (resized(images[start : start + 4], (224, 224)) / 255 - MEAN) / DEVIATION
            state = network(torch.tensor(pixels).float().permute(0, 3, 1, 2)).last_hidden_state
            yield from torch.nn.functional.normalize(state[:, 1:], dim=2)

    with torch.inference_mode():
        bank = torch.cat(list(patches(good)))
        heat = np.array([1 - (each @ bank.T).amax(1).numpy() for each in patches(tested)])
    maps = enlarged(heat.reshape(-1, 16, 16), tested.shape[1:3], 0.5)
    return np.sort(heat)[:, -3:].mean(axis=1), maps, None


def patchcore(good, tested):
    import torch
    from torch.nn import functional
    from transformers import AutoModel

    network = AutoModel.from_pretrained("microsoft/resnet-50", use_safetensors=True).eval()

    def places(images):
        pixels = with_channels(resize(images, 224), 3, "") / np.float32(255)
        pixels = (pixels - MEAN) / DEVIATION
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
    return heat.amax((1, 2)).numpy(), gaussian_filter(maps.numpy(), (0, 3, 3)), None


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
    good, tested, masks = load_parts(path, FULL_SIZE, Labelling(), "auto", True)
    good, defective, tested = good.images, tested.labels != GOOD, tested.images
    if options.validate:
        good, (tested, masks) = np.delete(good, np.s_[::5], axis=0), painted(good[::5])
        defective = masks.any(axis=(1, 2))
    if options.defects:
        with_defects(path.stem, good, tested, defective, options)
        return
    methods = {"convkernels": ours}
    if options.backbone:
        plain(good[:1], tested[:1])  # so that neither method is timed for the imports
        methods[f"with {options.backbone}"] = partial(ours, backbone=options.backbone)
        methods["the plain method"] = plain
    if options.patchcore:
        methods["PatchCore"] = patchcore
    for count in options.counts:
        for name, method in methods.items():
            start = time.process_time()
            scores, maps, threshold = method(good[: count or None], tested)
            seconds, every = time.process_time() - start, np.s_[:, ::3, ::3]
            cells = [roc_auc_score(defective, scores), None, None, None]
            if masks is not None:
                cells[1] = roc_auc_score(masks[every].ravel(), maps[every].ravel())
            if threshold is not None:
                cells[2:] = (np.mean(scores[own] > threshold) for own in (defective, ~defective))
            figures = " | ".join("" if each is None else f"{100 * each:.1f}" for each in cells)
            row = f"{path.stem} | {count or len(good)} | {name} | {figures} | {seconds:.0f}"
            print(f"| {row} |", flush=True)


def with_defects(name, good, tested, defective, options, draws=20):
    """The share of the other defects that is caught, beside the share that the inspector states."""
    alone, rows = ck.KernelInspector(backbone=options.backbone).fit(good), []
    found = Inspection(alone._model, Pictures(tested, Runtime()))
    for seed in range(draws):
        known = np.random.default_rng(seed).permutation(np.flatnonzero(defective))[
            : options.defects
        ]
        inspector = copy.copy(alone).add(defects=tested[known])
        suspect = inspector._model.scores(found._reading) > inspector.threshold_  # the same banks
        (stated,) = (x["caught"] for x in inspector.catches() if x["false_alarms"] == 0.05)
        caught = np.delete(suspect, known)[np.delete(defective, known)].mean()
        rows.append([caught, stated, suspect[~defective].mean()])
    (caught, stated, alarms), least = np.mean(rows, axis=0), min(rows)[0]
    print(
        f"{name}: {found.suspect[defective].mean():.1%} caught alone, and {caught:.1%} (at least "
        f"{least:.1%}, stated {stated:.1%}) with {options.defects} defects; "
        f"{alarms:.1%} false alarms"
    )


def false_alarms(splits=200, rate=0.1):
    """Garments stand in for parts. Each picture is a noisy shot of one garment."""
    garments, rng = resize(data.sample().test.images, 12), np.random.default_rng(0)
    found = defaultdict(list)

    def shots(parts, count=1):
        images = np.repeat(parts, count, axis=0)
        return images + rng.normal(0, 4, images.shape)

    for _ in range(splits):
        first, more, odd, new = np.split(rng.permutation(garments)[:180], [29, 60, 130])
        inspector = ck.KernelInspector(rate, effort="low").fit(shots(first))
        grouped = clone(inspector).fit(shots(first, 3), groups=np.arange(3 * 29) // 3)
        odd, new = shots(odd), shots(new)
        for name, each in {
            "as fitted": inspector,
            "three shots of each part, in groups": grouped,
            "after adding 31 other parts": copy.copy(inspector).add(shots(more)),
            "after adding new shots of its parts": copy.copy(inspector).add(shots(first)),
            "after teaching five odd parts": copy.copy(inspector).add(
                odd[np.argsort(inspector.score_samples(odd))[:5]]
            ),
        }.items():
            found[name].append(np.mean(each.predict(new) < 0))
    for name, shares in found.items():
        error = np.std(shares) / splits**0.5
        print(f"{name}: {np.mean(shares):.1%} ± {error:.1%}, for {rate:.0%} asked")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--counts", nargs="+", type=int, default=[0], help="0 is all")
    parser.add_argument("--defects", type=int)
    for flag in ("--validate", "--false-alarms", "--patchcore"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "false alarms on|.* out far from")
    if options.sets and not options.defects:
        figures = "AUROC of pictures | Of pixels | Caught | False alarms"
        print(f"| Set | Good pictures | Method | {figures} | CPU seconds |")
    for path in options.sets:
        compare(path, options)
    if options.false_alarms:
        false_alarms()


if __name__ == "__main__":
    main()
