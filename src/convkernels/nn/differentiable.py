"""The exact kernel as a PyTorch function.

Under ``torch.func`` a tensor has no values outside an ``autograd.Function``'s ``forward``. So both
the kernel and its gradient are such functions, and the rest of this file looks only at shapes.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._support.images import as_array, as_images, as_inputs
from .._support.progress import showing
from .._support.runtime import Runtime
from .._support.symmetry import group_name
from ..exact.gram import Gram, KernelSpec
from ..exact.gram.gradient import Wanted, check_differentiable, gradient
from ..exact.shapes import axes_of
from ..exact.variances import with_variances
from ..layers import Layer, check_layer


def kernel(
    net: Layer,
    X: Any,
    Z: Any = None,
    *,
    kind: str = "nngp",
    weight_var: Any = None,
    bias_var: Any = None,
    flip: bool = False,
    symmetry: str | None = None,
    normalize: bool = False,
    channel_axis: int | str = "auto",
    n_jobs: int | None = None,
) -> Tensor:
    """Return the matrix of `convkernels.kernel` as a tensor that PyTorch can differentiate.

    The gradient is available for both sets of images and for the network's variances, through
    ``backward()`` or through ``torch.func.grad``, ``vjp``, ``jacrev`` and ``vmap``. There is no
    second derivative and no forward mode. The computation runs on the CPU.

    Parameters
    ----------
    net, kind, flip, symmetry, normalize, channel_axis, n_jobs
        As for `convkernels.kernel`, with one kind at a time.
    X, Z : CPU tensors or arrays
        Images, signals or vectors. The kernel is in float64 if either is, and otherwise in float32.
    weight_var, bias_var : tensor, number or list, optional
        Variances that replace the network's own: one value for all its `Conv` and `Dense` layers,
        or one for each, in the order in which the network prints them.

    Returns
    -------
    Tensor of shape (len(X), len(Z))
    """
    check_layer("the network", net)
    variances = _variances(weight_var, "weight_var"), _variances(bias_var, "bias_var")
    varied = any(each is not None and each.requires_grad for each in variances)
    x = _images(net, X, channel_axis, "X")
    z = None if Z is None or Z is X else _images(net, Z, channel_axis, "Z")
    wide = any(each is not None and each.dtype == torch.float64 for each in (x, z))
    group = group_name(flip, symmetry)
    spec = KernelSpec((net,), (kind,), (group,), normalize, "float64" if wide else "float32")
    call = _Call(spec, Runtime("cpu", n_jobs), varied and torch.is_grad_enabled())
    return _Kernel.apply(call, x, z, *variances)[0]


def _variances(values: Any, name: str) -> Tensor | None:
    if values is None:
        return None
    if isinstance(values, list | tuple) and any(isinstance(each, Tensor) for each in values):
        values = torch.stack([torch.as_tensor(v, dtype=torch.float64).squeeze() for v in values])
    values = torch.as_tensor(values, dtype=torch.float64)
    if values.ndim > 1:
        raise ValueError(f"{name} must be a number or a vector, got shape {tuple(values.shape)}")
    return values.squeeze()


def _images(net: Layer, images: Any, channel_axis: int | str, name: str) -> Tensor:
    """An (N, H, W, C) tensor, which autograd can follow back to ``images``."""
    if isinstance(images, list | tuple) and images and all(isinstance(x, Tensor) for x in images):
        if len({each.shape for each in images}) > 1:
            raise ValueError(f"{name}'s images differ in shape; resize them to one size")
        images = torch.stack(images)
    if not isinstance(images, Tensor):
        array = as_array(images, name)
        images = torch.tensor(array.astype("float64" if array.dtype == "float64" else "float32"))
    if images.device.type != "cpu":
        raise TypeError(f"{name} is on the device {images.device}; pass {name}.cpu()")
    if images.is_complex():
        raise TypeError(f"{name} must hold real numbers, got dtype {images.dtype}")
    read = as_inputs(axes_of(net), np.empty(images.shape, bool), channel_axis, name)
    if images.layout != torch.strided:
        images = images.to_dense()
    if not read.flags.c_contiguous:  # its channels came first
        images = images.movedim(1, -1)
    return (images if images.dtype == torch.float64 else images.float()).reshape(read.shape)


@dataclass(frozen=True)
class _Call:
    """The arguments that are not tensors."""

    spec: KernelSpec
    runtime: Runtime
    varied: bool  # whether the variances need a gradient

    def gram(self, x: Tensor, z: Tensor | None, *variances: Tensor | None) -> Gram:
        given = (None if each is None else each.tolist() for each in variances)
        network = with_variances(self.spec.networks[0], *given)
        check_differentiable(network, self.spec.kinds[0], self.varied)
        spec = replace(self.spec, networks=(network,))
        others = None if z is None else as_images(z, -1, "Z")
        return Gram(spec, as_images(x, -1, "X"), others, self.runtime)


class _Function(torch.autograd.Function):
    """What the two functions share. Each returns a tuple of tensors."""

    @classmethod
    def vmap(cls, info: Any, axes: tuple[int | None, ...], *inputs: Any) -> tuple[Any, int]:
        def one(index: int) -> list[Any]:
            pairs = zip(inputs, axes, strict=True)
            return [v.select(axis, index) if isinstance(axis, int) else v for v, axis in pairs]

        results = [cls.apply(*one(index)) for index in range(info.batch_size)]
        return tuple(torch.stack(parts) for parts in zip(*results, strict=True)), 0

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> None:
        raise NotImplementedError(
            "the kernel has no forward-mode derivative, which torch.func.jvp, jacfwd and hessian "
            "need; use backward(), or torch.func.grad, vjp or jacrev"
        )


class _Kernel(_Function):
    """Gives the matrix, and the two diagonals by which it was normalised."""

    @staticmethod
    def forward(call: _Call, *inputs: Any) -> tuple[Tensor, ...]:
        gram = call.gram(*inputs)
        with showing(False):
            values = gram.to_array()[0]
        return torch.from_numpy(values), *map(torch.tensor, (gram.x_diagonal, gram.z_diagonal))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        context.call, (values, *diagonals) = inputs[0], output
        context.mark_non_differentiable(*diagonals)
        # Only normalising needs the values, so that others may add a ridge to theirs in place.
        kept = values if context.call.spec.normalize else None
        context.save_for_backward(kept, *diagonals, *inputs[1:])

    @staticmethod
    def backward(context: Any, seeds: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        needs, saved = context.needs_input_grad[1:], context.saved_tensors
        wanted = Wanted(needs[0], needs[0 if saved[4] is None else 1], any(needs[2:]))
        call = replace(context.call, varied=wanted.variances)
        x, z, *variances = _Gradient.apply(call, wanted.x, wanted.z, seeds, *saved)
        for index, given in enumerate(saved[5:]):
            if given is not None and given.ndim == 0:
                variances[index] = variances[index].sum()
        parts = zip((x, z, *variances), needs, strict=True)
        return None, *(part if needed else None for part, needed in parts)


class _Gradient(_Function):
    """Gives the gradients in x, z, and each layer's weight_var and bias_var."""

    @staticmethod
    def forward(call: _Call, in_x: bool, in_z: bool, *tensors: Any) -> tuple[Tensor, ...]:
        arrays: list[Any] = [None if t is None else t.detach().numpy() for t in tensors[:4]]
        seeds, values, *diagonals = arrays
        if not np.isfinite(seeds).all():
            raise ValueError("the gradient that reached the kernel holds NaN or infinity")
        gram = call.gram(*tensors[4:])
        gram.x_diagonal, gram.z_diagonal = diagonals
        found = gradient(gram, values, seeds, Wanted(in_x, in_z, call.varied))
        return tuple(map(torch.from_numpy, (found.x, found.z, *found.variances.T.copy())))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        pass

    @staticmethod
    def backward(context: Any, *seeds: Tensor) -> None:
        raise NotImplementedError(
            "the kernel can be differentiated only once, by autograd or by torch.func"
        )
