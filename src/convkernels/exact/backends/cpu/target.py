"""The processor to compile for, and the compiler."""

import os
import threading
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir


class Target(NamedTuple):
    """The processor that LLVM compiles for."""

    triple: str
    name: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_wide(self) -> bool:
        """Whether a register is a whole cache line. The caches then limit the loops' speed too."""
        return "+avx512f" in self.features.split(",")

    @property
    def vector_bytes(self) -> int:
        """On NEON and SSE, LLVM splits each vector into two registers."""
        return 64 if self.is_wide else 32

    @property
    def strands_at_once(self) -> int:
        """How many activations fit in the registers, beside their polynomials' coefficients."""
        return 4 if self.is_wide else 1


@cache
def host() -> Target:
    """This processor, unless CONVKERNELS_CPU names another, such as ``generic``."""
    if name := os.environ.get("CONVKERNELS_CPU"):
        return Target(llvm.get_process_triple(), name, "")
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


_lock = threading.Lock()
_loaded: list[Any] = []  # machine code lives as long as its engine does


def optimized(module: ir.Module, target: Target) -> tuple[Any, Any]:
    """The module, ready for the target machine that is returned with it."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.name, features=target.features, opt=2, jit=True
    )
    parsed = llvm.parse_assembly(str(module))
    parsed.triple, parsed.data_layout = target.triple, str(machine.target_data)
    # The loops are written as they should run, so they need only be put into registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return parsed, machine


def load(module: ir.Module) -> int:
    """Compile the module for this processor, and return the address of its function ``run``."""
    with _lock:
        engine = llvm.create_mcjit_compiler(*optimized(module, host()))
        engine.finalize_object()
        _loaded.append(engine)
        return int(engine.get_function_address("run"))
