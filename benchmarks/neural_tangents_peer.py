"""Print Neural Tangents' seconds for one entry of a workload. kernels.py runs this with `--peer`.

Neural Tangents 0.6.5 no longer imports with a current JAX, so it needs its own environment:

    python -m venv peer
    peer/bin/pip install jax==0.4.30 jaxlib==0.4.30 "numpy<2" scipy frozendict
    peer/bin/pip install --no-deps neural-tangents==0.6.5
"""

import json
import sys
import time
import types

import jax
import numpy as np

# The real module imports TensorFlow, and nothing here needs it.
sys.modules["neural_tangents.experimental"] = types.ModuleType("experimental")
from neural_tangents import stax  # noqa: E402


def translate(name, arguments):
    if name == "Conv":
        size, deviation = (arguments["size"],) * 2, arguments["weight_var"] ** 0.5
        return [stax.Conv(1, size, padding="SAME", W_std=deviation)]
    if name == "LocalAvgPool":
        # A blur would cost it far more. Global pooling, after the same layers, is its best case.
        return [stax.GlobalAvgPool()] if arguments["radius"] else []
    if name == "Dense":
        return [stax.Flatten(), stax.Dense(1)]
    return [{"ReLU": stax.Relu, "GlobalAvgPool": stax.GlobalAvgPool}[name]()]


def main():
    request = json.loads(sys.argv[1])
    layers = request["layers"]
    pooled = any(name == "GlobalAvgPool" or arguments.get("radius") for name, arguments in layers)
    kernel = stax.serial(*(part for layer in layers for part in translate(*layer)))[2]
    compiled = jax.jit(lambda x, z: kernel(x, z, request["kind"]))
    clock, best = time.perf_counter, float("inf")
    if request.get("gradient"):  # for gradients.py, which compares CPU time
        both = jax.value_and_grad(lambda x, z: kernel(x, z, request["kind"]).sum(), argnums=(0, 1))
        clock, compiled = time.process_time, jax.jit(both)
    for count in [1] if pooled else [16, 64]:
        x, z = np.random.default_rng(0).normal(size=(2, count, *request["shape"])).astype("float32")
        run = compiled.lower(x, z).compile()
        for _ in range(1 if pooled else 3):
            start = clock()
            jax.block_until_ready(run(x, z))
            best = min(best, (clock() - start) / count**2)
    print(best)


if __name__ == "__main__":
    main()
