"""Compile with NVRTC, which needs no GPU, and count the instructions of the 3×3 ReLU pass.

``python -m tests.backends.cuda.nvrtc PATH/TO/nvdisasm`` prints the counts, which cover indexing,
loads and stores too. The package ``nvidia-cuda-nvdisasm`` has that program.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import files

import numpy as np

import convkernels as ck
from convkernels.backends.cuda.source import OPTIONS, Variant, source
from convkernels.backends.cuda.tables import STRIP, WARP, Tables
from convkernels.plan import Pass, make_plan

CIFAR = 32, 32, 3
DEEP = ck.Sequential(*ck.presets.lap_net(21)[:-2], ck.GlobalAvgPool(), ck.Dense())


@cache
def _library():
    paths = {file.name: file.locate() for file in files("nvidia-cuda-nvrtc-cu12")}
    builtins = next(name for name in paths if name.startswith("libnvrtc-builtins.so"))
    ctypes.CDLL(paths[builtins])  # NVRTC asks for it by name, and its folder is on no path
    return ctypes.CDLL(paths["libnvrtc.so.12"])


def compile_cubin(text, architecture):
    """The machine code and the compiler's report, with the options that CuPy would use."""
    nvrtc, program = _library(), ctypes.c_void_p()
    code = text.encode()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), code, b"kernel.cu", 0, None, None) == 0

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    options = [*OPTIONS, "-ftz=true", "--device-as-default-execution-space"]
    options += [f"-arch={architecture}", "--ptxas-options=-v"]
    array = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), array)
    report = fetch("ProgramLog").rstrip(b"\0").decode()
    assert status == 0, report
    cubin = fetch("CUBIN")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return cubin, report


def variant_of(network, shape, dtype="float32", planes=2, records=False, on_chip=True):
    plan = make_plan((network,), shape)
    tables = Tables(plan, plan.variances if records else plan.kernels, False)
    return Variant(tables.recipes, dtype, planes, records, on_chip)


def _loops(listing):
    """The opcodes from each label to a branch back to it, with inner loops first."""
    opcodes, labels = [], {}
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(opcodes)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@\S+\s+)?([\w.]+)", line):
            opcodes.append(instruction[1])
            if (target := re.search(r"BRA.*`\((\S+)\)", line)) and target[1] in labels:
                yield labels[target[1]], len(opcodes), opcodes[labels[target[1]] :]


def _instructions_per_cell(listing):
    """For each 3×3 ReLU recipe, in a full strip, whose first row reads two more source rows."""
    loops = list(_loops(listing))
    for start, stop, row in loops:
        inner = [ops for a, b, ops in loops if start <= a and b < stop]
        if row.count("MUFU.RSQ") == 4 and len(inner) == 1:  # the four pairs' square roots
            strip = next(ops for a, b, ops in loops if a <= start and stop < b)
            total = len(strip) - len(row) + 2 * len(inner[0]) + STRIP * (len(row) - len(inner[0]))
            yield total / (4 * STRIP)


def _disassemble(nvdisasm, cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(cubin)
        result = subprocess.run([nvdisasm, file.name], capture_output=True, text=True, check=True)
    return result.stdout


def main(nvdisasm):
    lanes = cells = 0
    for step in make_plan((DEEP,), CIFAR).kernels.stages[0].steps:
        if isinstance(step, Pass):
            strips = np.outer(-(-step.rows.lengths // STRIP), step.cols.lengths)
            lanes += (-(-strips // WARP)).sum() * WARP * STRIP
            cells += len(step.rows) * len(step.cols)
    print(f"{cells:,} cells for each entry; {lanes:,} with whole strips and warps")
    for architecture in ("sm_80", "sm_90"):
        for planes, kind in ((1, "NNGP"), (2, "NTK")):
            cubin, report = compile_cubin(variant_of(DEEP, CIFAR, planes=planes), architecture)
            counts = sorted(_instructions_per_cell(_disassemble(nvdisasm, cubin)))
            usage = ", ".join(re.findall(r"\d+ registers|\d+ bytes spill \w+", report))
            print(f"{architecture} {kind}: {usage}; instructions per cell:", *counts)


if __name__ == "__main__":
    main(sys.argv[1])
