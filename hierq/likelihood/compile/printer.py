"""Print a kernel's loops and memory for LLVM, and compile it to a C function, once per machine."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from hierq.learners import program
from hierq.learners.program import Node, flatten
from hierq.likelihood.compile.cache import cached_bytes
from hierq.likelihood.compile.instructions import DOUBLE, INTEGER, Instructions

# A divisor is at most 100, so a product of this many cannot overflow.
DIVISORS_PER_LOG = 128
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_FEATURES = llvm.get_host_cpu_features()
# How many doubles fit in one of this processor's registers.
REGISTER = 8 if _FEATURES.get("avx512f") else 4 if _FEATURES.get("avx") else 2

_kernels: dict[str, Kernel] = {}


@dataclass(frozen=True)
class Index:
    """An integer or a pointer in the function being printed, with Python's operators."""

    builder: Any
    value: Any

    def _other(self, other: Index | int) -> Any:
        return other.value if isinstance(other, Index) else INTEGER(other)

    def __add__(self, other: Index | int) -> Index:
        if self.value.type == INTEGER:
            return Index(self.builder, self.builder.add(self.value, self._other(other)))
        return Index(self.builder, self.builder.gep(self.value, [self._other(other)]))

    def __mul__(self, other: Index | int) -> Index:
        return Index(self.builder, self.builder.mul(self.value, self._other(other)))

    def __getitem__(self, at: Index | int) -> Any:
        found = self.builder.load((self + at).value)
        return Index(self.builder, found) if found.type == INTEGER else found

    def __setitem__(self, at: Index | int, value: Any) -> None:
        self.builder.store(value, (self + at).value)

    def add(self, at: Index | int, value: Any) -> None:
        """Add a double to an element."""
        self[at] = self.builder.fadd(self[at], value)


class Printer(Instructions):
    """A function of pointers to `types`, in the making. Its arithmetic is on vectors of `width` doubles."""

    def __init__(self, types: Sequence[Any], width: int) -> None:
        self.module = ir.Module()
        function = ir.Function(
            self.module, ir.FunctionType(DOUBLE, [t.as_pointer() for t in types]), "kernel"
        )
        super().__init__(ir.IRBuilder(function.append_basic_block()), width)
        self.arguments = [Index(self.builder, argument) for argument in function.args]

    @contextmanager
    def loop(self, count: Index | int) -> Iterator[Index]:
        """Repeat what is printed inside."""
        with cgutils.for_range(self.builder, getattr(count, "value", None) or INTEGER(count)) as loop:
            yield Index(self.builder, loop.index)

    def room(self, count: int, kind: Any = DOUBLE) -> Index:
        """Memory on the stack."""
        return Index(self.builder, cgutils.alloca_once(self.builder, kind, count))

    def load(self, pointer: Index) -> Any:
        """The vector that starts at `pointer`."""
        return self.builder.load(self.builder.bitcast(pointer.value, self.vector.as_pointer()), align=8)

    def store(self, pointer: Index, vector: Any) -> None:
        """Write a vector."""
        self.builder.store(vector, self.builder.bitcast(pointer.value, self.vector.as_pointer()), align=8)

    def spread(self, value: Any) -> Any:
        """A vector of copies of a double."""
        one = self.builder.insert_element(self.vector(None), value, INTEGER(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), self.width)(None))

    def spread_row(self, table: Index, row: Index, columns: Sequence[Node]) -> dict[Node, Any]:
        """The values of inputs that are the same across a vector."""
        return {n: self.spread(table[row * len(columns) + i]) for i, n in enumerate(columns)}

    def variables(self, first: dict[Node, float]) -> dict[Node, Any]:
        """Inputs whose values last from one pass of a loop to the next; see `read` and `assign`."""
        cells = {n: cgutils.alloca_once(self.builder, self.vector) for n in first}
        self.assign(cells, {n: program.as_node(value) for n, value in first.items()}, {})
        return cells

    def read(self, cells: dict[Node, Any]) -> dict[Node, Any]:
        """The variables' values now."""
        return {n: self.builder.load(cell) for n, cell in cells.items()}

    def assign(self, cells: dict[Node, Any], new: dict[Node, Node], known: dict[Node, Any]) -> None:
        """Give variables new values, all at once."""
        for n, value in zip(new, self.evaluate(new.values(), known), strict=True):
            self.builder.store(value, cells[n])


@dataclass(frozen=True)
class Kernel:
    """A C function of arrays, and what keeps its code alive."""

    address: int
    alive: Any

    def __call__(self, *arrays: np.ndarray) -> float:
        """Run it, without the interpreter's lock, on contiguous arrays."""
        function = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * len(arrays))(self.address)
        return function(*(array.ctypes.data for array in arrays))


def kernel(write: Callable[[], Printer], nodes: Sequence[Node], *settings: Any) -> Kernel:
    """The function that `write` prints. `nodes` and `settings` must hold everything that it depends on."""
    rows, places = flatten(nodes)
    key = repr((write.__qualname__, rows, [places[n] for n in nodes], settings))
    if key not in _kernels:
        machine = llvm.Target.from_default_triple().create_target_machine(
            llvm.get_host_cpu_name(), _FEATURES.flatten(), codemodel="jitdefault", jit=True
        )

        def build() -> bytes:
            module = llvm.parse_assembly(str(write().module))
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            tuning = llvm.create_pipeline_tuning_options(speed_level=1)
            tuning.loop_unrolling = False
            passes = llvm.create_pass_builder(machine, tuning)
            passes.getModulePassManager().run(module, passes)
            return machine.emit_object(module)

        files = [
            path.read_bytes()
            for path in (*sorted(Path(__file__).parent.glob("*.py")), Path(program.__file__))
        ]
        stamp = repr((key, files, llvm.llvm_version_info, llvm.get_host_cpu_name(), _FEATURES.flatten()))
        # A call's address holds in this process only.
        code = build() if any(row[0] == "call" for row in rows) else cached_bytes(stamp, build)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _kernels.setdefault(key, Kernel(engine.get_function_address("kernel"), (engine, nodes)))
    return _kernels[key]


def aligned(values: np.ndarray, width: int = 1) -> np.ndarray:
    """A copy that starts on a cache line, with its last axis padded by its last value to a multiple of `width`."""
    shape = (*values.shape[:-1], -(-values.shape[-1] // width) * width)
    memory = np.empty(math.prod(shape) + 8)
    copy = memory[-memory.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)
    copy[..., : values.shape[-1]], copy[..., values.shape[-1] :] = values, values[..., -1:]
    return copy
