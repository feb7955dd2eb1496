"""``convkernels convergence``."""

import json
from typing import Annotated

from typer import Argument, Option

from ._finite import Device, Plot, check_plot, numbers, save_plot


def convergence(
    data: Annotated[str, Argument(help="A data set's name, a file or a folder.")],
    images: Annotated[int, Option(min=1, help="Use the first N training images.")] = 100,
    widths: Annotated[str, Option(help="The channels of the first layer.")] = "3,10,30,100",
    networks: Annotated[int, Option(min=1, help="Random networks at each width.")] = 1000,
    outputs: Annotated[int, Option(min=1, help="Outputs sampled from each network.")] = 50,
    seed: Annotated[int, Option(min=0, help="Of the random numbers.")] = 0,
    device: Device = "cpu",
    plot: Plot = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compare random 32-layer ResNets of growing width with their Gaussian process."""
    from ..data import load
    from ..experiments import convergence as experiment

    check_plot(plot)
    sizes = numbers("--widths", widths)
    X = load(data).train.images[:images]  # not rescaled: without biases, the scale cancels
    result = experiment.convergence(
        X, widths=sizes, networks=networks, outputs=outputs, seed=seed, device=device
    )

    columns = {
        "widths": result.widths,
        "ks_distance": result.ks_distance.tolist(),
        "covariance_error": result.covariance_error.tolist(),
    }
    if as_json:
        print(json.dumps({"images": len(X), "networks": networks, "outputs": outputs, **columns}))
    else:
        print("channels  KS distance  covariance error")
        for width, distance, error in zip(*columns.values(), strict=True):
            print(f"{width:8}  {distance:11.3f}  {error:16.3f}")
    if plot:
        save_plot(result.plot(), plot)
