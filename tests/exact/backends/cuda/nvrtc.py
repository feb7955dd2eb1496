"""Compile with NVRTC, which needs no GPU, and count instructions.

``python -m tests.exact.backends.cuda.nvrtc PATH/TO/nvdisasm [sm_80 sm_90]`` compiles each
kernel that the benchmark keeps in registers, which takes minutes, and exits with 1 if one spills.
The counts cover indexing, copies and barriers too. ``nvidia-cuda-nvdisasm`` has that program.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
from bisect import bisect
from functools import cache
from importlib.metadata import files
from itertools import groupby, product

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import shortest_path

import convkernels as ck
from benchmarks.workloads import WORKLOADS
from convkernels.exact.backends.cuda.layouts import register_routes
from convkernels.exact.backends.cuda.source import OPTIONS, Variant
from convkernels.exact.backends.cuda.tables import Tables
from convkernels.exact.plan import make_plan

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


def layout_codes(network, shape, planes, products=False):
    routes = register_routes(make_plan((network,), shape), planes, products)
    return [code for route in routes or () for layout in route.layouts for code in layout.codes]


def _instructions(listing):
    """Each one's opcode, whether it has a predicate, and the index of the one that it jumps to."""
    labels, found = {}, []
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(found)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(@\S+\s+)?([A-Z][\w.]+)", line):
            target = re.search(r"BRA.*`\((\S+)\)", line)
            conditional = bool(instruction[1] or re.search(r"BRA\S* !?U?P", line))
            found.append((instruction[2], conditional, target and target[1]))
    return [(opcode, conditional, labels.get(target)) for opcode, conditional, target in found]


def instructions_per_cell(listing):
    """For each recipe, the shortest way once round the loop over the layers.

    Each cell has one square root, so the blocks that take roots are the recipes' bodies. The way
    back to the first layer of sheets.cu includes setting up a sheet, so its count is the largest.
    """
    code = _instructions(listing)
    edges = []
    for at, (opcode, conditional, target) in enumerate(code[:-1]):
        if conditional or (target is None and opcode != "EXIT"):
            edges.append((at, at + 1))
        if target is not None:
            edges.append((at, target))
    graph = csr_matrix((np.ones(len(edges)), np.transpose(edges)), (len(code), len(code)))
    ends = [at for at, (_, _, target) in enumerate(code) if target is not None]
    roots = [at for at, (opcode, *_) in enumerate(code) if opcode == "MUFU.SQRT"]
    for _, group in groupby(roots, lambda at: bisect(ends, at)):
        first, *others = group
        distances, before = shortest_path(graph, indices=first + 1, return_predecessors=True)
        way = [first]
        while before[way[-1]] >= 0:
            way.append(before[way[-1]])
        if np.isfinite(distances[first]) and len(others) > 8:
            yield len(way) / (len(others) + 1)


def _disassemble(nvdisasm, cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(cubin)
        result = subprocess.run([nvdisasm, file.name], capture_output=True, text=True, check=True)
    return result.stdout


def main(nvdisasm, *architectures):
    loads = [(w.name, w.network, w.image_shape, 1 + (w.kind == "ntk"), False) for w in WORKLOADS]
    loads.append(("Patches", ck.presets.lap_net(5, 8), (28, 28, 8192), 1, True))
    seen, spills = set(), 0
    for architecture, (name, *load) in product(architectures or ("sm_80", "sm_90"), loads):
        for code in layout_codes(*load):
            if (architecture, code) in seen:
                continue
            seen.add((architecture, code))
            cubin, report = compile_cubin(code.text, architecture)
            spills += " 0 bytes spill stores" not in report
            usage = ", ".join(re.findall(r"\d+ registers|\d+ bytes spill stores", report))
            line = f"{architecture} {name}, {code.entry}: {usage}"
            if "RECORDS = 1" in code.text:
                line += " (variances)"
            elif counts := sorted(instructions_per_cell(_disassemble(nvdisasm, cubin))):
                line += "; instructions a cell: " + " ".join(f"{each:.2f}" for each in counts)
            print(line, flush=True)
    return int(spills > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
