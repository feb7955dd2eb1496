"""The kernels of one finite network, at its present parameters."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .._support.checks import one_of
from ..exact.gram.spec import KINDS
from .checked import check_module, checked_inputs, outputs

_BLOCK_VALUES = 50_000_000  # in a block of gradients; two blocks are held at a time
_BATCH = 64  # inputs in one forward pass


def empirical_kernel(module: nn.Module, X: Any, Z: Any = None, *, kind: str = "nngp") -> Tensor:
    """Return a PyTorch module's own kernel at its present parameters, averaged over its outputs.

    Parameters
    ----------
    module : torch.nn.Module
        It must return one tensor whose first axis is the batch. It is refused if its output for an
        input is random or depends on the rest of the batch.
    X, Z : tensors or arrays
        Inputs as the module takes them, so usually (N, C, H, W).
    kind : "nngp" or "ntk"
        The product of the outputs, f(x)·f(z), or the neural tangent kernel ∇f(x)·∇f(z). The
        gradient is over the parameters that require one.

    Returns
    -------
    Tensor of shape (len(X), len(Z))
        On the module's device, with no gradient. It is in float64 if the module's outputs are, and
        otherwise in float32.
    """
    one_of("kind", kind, KINDS)
    check_module(module)
    device = next(module.parameters(), torch.empty(0)).device
    if device.type == "meta":
        raise ValueError("the module is on the meta device, so its parameters have no values")
    # The caller's modes would otherwise turn gradients off, or sum the kernel in 16 bits.
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
        x = checked_inputs(module, X, "X")
        z = x if Z is None or Z is X else checked_inputs(module, Z, "Z")
        of_x, of_z = (_outputs(module, inputs[:1]) for inputs in (x, z))
        if of_x.shape != of_z.shape:
            raise ValueError(
                f"the module has {of_x.numel()} outputs for X and {of_z.numel()} for Z; give both "
                "sets of inputs one shape"
            )
        total = _tangent(module, x, z, of_x) if kind == "ntk" else _covariance(module, x, z)
    if not total.isfinite().all():
        raise ValueError("the module's kernel is not finite; check its inputs and its parameters")
    return total / of_x.numel()


def _outputs(module: nn.Module, inputs: Tensor) -> Tensor:
    """In at least float32, since a sum in 16 bits stops growing after a few hundred terms."""
    values = torch.cat([outputs(module, batch) for batch in inputs.split(_BATCH)])
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _covariance(module: nn.Module, x: Tensor, z: Tensor) -> Tensor:
    of_x = _outputs(module, x)
    return of_x @ (of_x if z is x else _outputs(module, z)).T


def _tangent(module: nn.Module, x: Tensor, z: Tensor, like: Tensor) -> Tensor:
    """The sum of the outputs' NTKs. ``like`` holds the outputs for one input."""
    parameters = [each for each in module.parameters() if each.requires_grad]
    if not parameters:
        raise ValueError("the module has no parameter that requires a gradient, so it has no NTK")
    size = sum(each.numel() for each in parameters)
    side = max(_BLOCK_VALUES // size, 1)

    def blocks(inputs: Tensor, output: int) -> Iterator[tuple[slice, Tensor]]:
        for start in range(0, len(inputs), side):
            block = inputs[start : start + side]
            rows = like.new_empty(len(block), size)
            for row, one in zip(rows, block, strict=True):
                torch.cat(_gradients(module, one, output, parameters), out=row)
            yield slice(start, start + len(block)), rows

    total = like.new_zeros(len(x), len(z))
    for output in range(like.numel()):
        for rows, of_x in blocks(x, output):
            for cols, of_z in blocks(z[: rows.start] if z is x else z, output):
                total[rows, cols] += of_x @ of_z.T
            if z is x:
                total[rows, rows] += of_x @ of_x.T
    return total.tril() + total.tril(-1).T if z is x else total


def _gradients(
    module: nn.Module, one: Tensor, output: int, parameters: list[nn.Parameter]
) -> list[Tensor]:
    """Each parameter's gradient of one output for one input, as a real vector."""
    with torch.enable_grad():
        value = outputs(module, one[None])[0, output]
    if not value.requires_grad:
        raise ValueError(
            "no gradient reaches the module's output, so it has no NTK; look for detach() or "
            "no_grad() in its forward"
        )
    parts = torch.autograd.grad(value, parameters, materialize_grads=True)
    dense = (part.to_dense().resolve_conj() for part in parts)
    return [(torch.view_as_real(part) if part.is_complex() else part).flatten() for part in dense]
