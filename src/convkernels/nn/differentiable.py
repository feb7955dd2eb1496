"""The exact kernel as a PyTorch function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._images import as_array, as_inputs
from .._progress import showing
from .._shapes import axes_of
from ..gram import Gram, KernelSpec
from ..gram.gradient import Wanted, check_differentiable, gradient
from ..layers import Layer, check_layer
from ..runtime import Runtime
from ..symmetry import group_name
from ..variances import with_variances


def kernel(
    net: Layer,
    X: Any,
    Z: Any = None,
    *,
    kind: str = "nngp",
    weight_var: Any = None,
    bias_var: Any = None,
    symmetry: str | None = None,
    normalize: bool = False,
    channel_axis: int | str = "auto",
    n_jobs: int | None = None,
) -> Tensor:
    """`convkernels.kernel`, differentiable once in both sets of images and in the variances.

    It runs on the CPU, and keeps only its inputs and its result for the backward pass.

    Parameters
    ----------
    net, kind, symmetry, normalize, channel_axis, n_jobs
        As for `convkernels.kernel`.
    X, Z : CPU tensors or arrays
        Images, signals or vectors. The kernel is in float64 if either is, and otherwise in float32.
    weight_var, bias_var : tensor, number or list, optional
        In place of the network's own: one value for all its `Conv` and `Dense` layers, or one for
        each, in the order in which the network prints them.

    Returns
    -------
    Tensor of shape (len(X), len(Z))
    """
    check_layer("the network", net)
    weight_var, bias_var = _variances(weight_var, "weight_var"), _variances(bias_var, "bias_var")
    network = with_variances(net, *(v if v is None else v.tolist() for v in (weight_var, bias_var)))
    varied = any(each is not None and each.requires_grad for each in (weight_var, bias_var))
    check_differentiable(network, kind, varied and torch.is_grad_enabled())
    x = _images(net, X, channel_axis, "X")
    z = None if Z is None or Z is X else _images(net, Z, channel_axis, "Z")
    wide = any(each is not None and each.dtype == torch.float64 for each in (x, z))
    dtype = "float64" if wide else "float32"
    spec = KernelSpec((network,), (kind,), (group_name(False, symmetry),), normalize, dtype)
    return _Kernel.apply(spec, Runtime("cpu", n_jobs), x, z, weight_var, bias_var)


def _variances(values: Any, name: str) -> Tensor | None:
    if values is None:
        return None
    if isinstance(values, list | tuple) and any(isinstance(each, Tensor) for each in values):
        values = torch.stack([torch.as_tensor(each, dtype=torch.float64) for each in values])
    values = torch.as_tensor(values, dtype=torch.float64)
    if values.ndim > 1:
        raise ValueError(f"{name} must be a number or a vector, got shape {tuple(values.shape)}")
    return values.squeeze()


def _images(net: Layer, images: Any, channel_axis: int | str, name: str) -> Tensor:
    """A checked (N, H, W, C) tensor, which autograd can follow back to ``images``."""
    if not isinstance(images, Tensor):
        array = as_array(images, name)
        images = torch.tensor(array.astype("float64" if array.dtype == "float64" else "float32"))
    images = images.contiguous()
    read = as_inputs(axes_of(net), images.detach(), channel_axis, name, stacklevel=4)
    if not read.flags.c_contiguous:  # its channels came first
        images = images.movedim(1, -1)
    return (images if images.dtype == torch.float64 else images.float()).reshape(read.shape)


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        spec: KernelSpec,
        runtime: Runtime,
        x: Tensor,
        z: Tensor | None,
        *variances: Tensor | None,
    ) -> Tensor:
        others = None if z is None else z.detach().numpy()
        context.gram = Gram(spec, x.detach().numpy(), others, runtime)
        with showing(False):
            values = torch.from_numpy(context.gram.to_array()[0])
        # Saved so that PyTorch objects if the images change before the backward pass. Only
        # normalising needs the values, so that others may add a ridge to theirs in place.
        context.save_for_backward(x, z, *variances, values if spec.normalize else None)
        return values

    @staticmethod
    def backward(context: Any, seeds: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # otherwise a second derivative would silently lack terms
            raise RuntimeError("the kernel can be differentiated only once; drop create_graph=True")
        _, z, *variances, values = context.saved_tensors
        needs = context.needs_input_grad[2:]
        if not torch.isfinite(seeds).all():
            raise ValueError("the gradient that reached the kernel holds NaN or infinity")
        wanted = Wanted(needs[0], needs[0 if z is None else 1], any(needs[2:]))
        normalized = None if values is None else values.detach().numpy()
        found = gradient(context.gram, normalized, seeds.detach().numpy(), wanted)
        parts = [found.x, found.z]
        for given, part in zip(variances, found.variances.T, strict=True):
            parts.append(part if given is None or given.ndim else np.array(part.sum()))
        return (
            None,
            None,
            *(torch.from_numpy(p) if n else None for p, n in zip(parts, needs, strict=True)),
        )
