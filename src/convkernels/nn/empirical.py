"""The kernels of one finite network, at its present parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import one_of
from ..gram.spec import KINDS

_BLOCK_VALUES = 50_000_000  # in a block of gradients; two blocks are held at a time
_BATCH = 64  # inputs in one forward pass


def empirical_kernel(module: nn.Module, X: Any, Z: Any = None, *, kind: str = "nngp") -> Tensor:
    """The NNGP kernel f(x)·f(z) or the NTK ∇f(x)·∇f(z) of a module, averaged over its outputs.

    Parameters
    ----------
    module : torch.nn.Module
        Its output for an input must not be random, nor depend on the rest of the batch. The NTK is
        over the parameters that require a gradient.
    X, Z : tensors or arrays
        Inputs as the module takes them, so usually (N, C, H, W).
    kind : "nngp" or "ntk"

    Returns
    -------
    Tensor of shape (len(X), len(Z)), in the module's dtype and on its device, with no gradient
    """
    one_of("kind", kind, KINDS)
    _check_module(module)
    x = _inputs(module, X, "X")
    z = x if Z is None or Z is X else _inputs(module, Z, "Z")
    values = _tangent(module, x, z) if kind == "ntk" else _covariance(module, x, z)
    if not values.isfinite().all():
        raise ValueError("the module's kernel is not finite; check its inputs and its parameters")
    return values


def _check_module(module: nn.Module) -> None:
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"module must be a torch.nn.Module, got {type(module).__name__}; convkernels.nn.finite "
            "makes one from a network"
        )
    for name, part in module.named_modules():
        norms = isinstance(part, nn.modules.batchnorm._BatchNorm)
        if norms and part.running_mean is None:
            raise ValueError(
                f"the module's {name!r}, {part}, makes its inputs depend on each other"
            )
        if part.training and (norms or isinstance(part, nn.modules.dropout._DropoutNd | nn.RReLU)):
            raise ValueError(
                f"the module's {name!r}, {part}, is in training mode; call eval() first"
            )


def _inputs(module: nn.Module, values: Any, name: str) -> Tensor:
    inputs = values.detach() if isinstance(values, Tensor) else torch.tensor(np.array(values))
    if inputs.ndim == 0 or len(inputs) == 0:
        raise ValueError(f"{name} holds no inputs")
    like = next(module.parameters(), inputs)
    return inputs.to(like) if inputs.is_floating_point() else inputs.to(like.device)


def _outputs(module: nn.Module, inputs: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cat([module(batch).reshape(len(batch), -1) for batch in inputs.split(_BATCH)])


def _covariance(module: nn.Module, x: Tensor, z: Tensor) -> Tensor:
    of_x = _outputs(module, x)
    return of_x @ (of_x if z is x else _outputs(module, z)).T / of_x.shape[1]


def _tangent(module: nn.Module, x: Tensor, z: Tensor) -> Tensor:
    parameters = [each for each in module.parameters() if each.requires_grad]
    if not parameters:
        raise ValueError("the module has no parameter that requires a gradient, so it has no NTK")
    size = sum(each.numel() for each in parameters)
    side, outputs = max(_BLOCK_VALUES // size, 1), _outputs(module, x[:1]).shape[1]

    def blocks(inputs: Tensor, output: int) -> Iterator[tuple[slice, Tensor]]:
        for start in range(0, len(inputs), side):
            block = inputs[start : start + side]
            rows = parameters[0].new_empty(len(block), size)
            for row, one in zip(rows, block, strict=True):
                with torch.enable_grad():
                    value = module(one[None]).flatten()[output]
                parts = torch.autograd.grad(value, parameters, materialize_grads=True)
                torch.cat([part.flatten() for part in parts], out=row)
            yield slice(start, start + len(block)), rows

    total = parameters[0].new_zeros(len(x), len(z))
    for output in range(outputs):
        for rows, of_x in blocks(x, output):
            for cols, of_z in blocks(z[: rows.start] if z is x else z, output):
                total[rows, cols] += of_x @ of_z.T
            if z is x:
                total[rows, rows] += of_x @ of_x.T
    return (total.tril() + total.tril(-1).T if z is x else total) / outputs
