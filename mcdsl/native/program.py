"""A set of kernels with the arrays that they use, and one chain's instance of it.

Every kernel takes one table of 8-byte slots, which holds each size and the address of each array. So the machine code
knows neither data nor sizes, and chains share it. The slot before the table asks running code to return.
"""

from __future__ import annotations

import ctypes
import functools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcdsl.expr import Expr, Op, Site, Type, data, evaluate, state
from mcdsl.native.emit import F64, I64, VOID, Module
from mcdsl.native.jit import Library, compile_module

MOST_LANES = 16
ALIGNMENT = 8  # elements in a cache line
_C_TYPES = {F64: ctypes.c_double, I64: ctypes.c_int64, VOID: None}
_DTYPES = {Type.REAL: np.float64, Type.INT: np.int64}
GENERATORS = ("generator", "second generator")  # the slots of NumPy's bit generators


class Stopped(Exception):
    """A call was cut short by `Machine.stop`."""


class Program:
    def __init__(self) -> None:
        self.module = Module()
        self.slots: dict[Expr | int | str, int] = {}
        self.generator = GENERATORS[0]
        self.sites: dict[Site, Expr] = {}
        self.read_past_the_end: set[Expr] = set()  # by vector loads, so these arrays must be padded
        self.tabulating_s = 0.0
        self.calls_python = False
        self.runs_elsewhere = False  # its machines hand their long calls to other processes
        self._tables: dict[tuple[Expr, tuple[Expr, ...]], Expr] = {}
        self._constants: dict[Expr, NDArray[Any]] = {}
        self._library: Library | None = None

    def slot(self, key: Expr | int | str) -> int:
        return self.slots.setdefault(key, len(self.slots))

    def tally(self, site: Site) -> Expr:
        """The array that holds how often a check failed, and its latest witness."""
        if site not in self.sites:
            self.sites[site] = state("tally", (2,))
        return self.sites[site]

    def table(self, constant: Expr, over: tuple[Expr, ...]) -> Expr:
        """The values of an expression of data, laid out in the order of `over`."""
        if (constant, over) not in self._tables:
            started = time.perf_counter()
            self._tables[constant, over] = data(evaluate(constant, over))
            self.tabulating_s += time.perf_counter() - started
        return self._tables[constant, over]

    def compile(self) -> None:
        self._library = compile_module(self.module)
        self._constants = _allocate([key for key in self.slots if isinstance(key, Expr) and key.op is Op.DATA])
        for array, memory in self._constants.items():
            memory[...] = array.attr

    def machine(self, seed: np.random.SeedSequence) -> Machine:
        assert self._library is not None, "compile first"
        return Machine(self, self._library, self._constants, seed)


class Machine:
    """The memory and random stream of one chain. Calls release the GIL."""

    def __init__(
        self, program: Program, library: Library, constants: dict[Expr, NDArray[Any]], seed: np.random.SeedSequence
    ) -> None:
        self.program, self._library = program, library
        self.random = np.random.Generator(np.random.SFC64(seed))
        self.streams = dict(zip(GENERATORS, [self.random.bit_generator, np.random.SFC64(*seed.spawn(1))], strict=True))
        states = [key for key in program.slots if isinstance(key, Expr) and key.op is Op.STATE]
        self._arrays = constants | _allocate(states)
        self._block = self._arrays[states[0]].base if states else None  # they begin in one
        self._functions: dict[str, Any] = {}
        self._stop_flag, self._table = np.split(np.zeros(len(program.slots) + 2, np.uint64), [1])
        self.is_stopped = False
        self._address = self._table.ctypes.data
        for key, slot in program.slots.items():
            if isinstance(key, Expr):
                self._table[slot] = self._arrays[key].ctypes.data
            else:
                self._table[slot] = self.streams[key].ctypes.bit_generator.value if isinstance(key, str) else key

    def __getitem__(self, array: Expr) -> NDArray[Any]:
        """This chain's copy of a state, to read or to write into."""
        if array not in self._arrays:  # no kernel uses it
            self._arrays |= _allocate([array])
        return self._arrays[array]

    def owns(self, state: Expr) -> bool:
        """Otherwise the memory is a caller's, which attaches it again before each use."""
        return state not in self.program.slots or self[state].base is self._block

    def restart(self, seed: np.random.SeedSequence) -> None:
        """As a new machine with this seed would be to its kernels, in a third of the time."""
        if self._block is not None:
            self._block.fill(0)
        self.streams[GENERATORS[0]].state = np.random.SFC64(seed).state
        if GENERATORS[1] in self.program.slots:
            self.streams[GENERATORS[1]].state = np.random.SFC64(*seed.spawn(1)).state

    def attach(self, array: Expr, memory: NDArray[Any]) -> None:
        """Let kernels write a state straight into the caller's memory, whose first axis may have any length.

        That memory has no padding, so kernels may read it only an element at a time.
        """
        assert memory.flags.c_contiguous and memory.shape[1:] == array.shape[1:] and memory.dtype == _DTYPES[array.type]
        assert array not in self.program.read_past_the_end, "a kernel reads this state with vector loads"
        self._arrays[array] = memory
        if array in self.program.slots:
            self._table[self.program.slots[array]] = memory.ctypes.data

    def call(self, name: str, *arguments: float) -> Any:
        if name not in self._functions:
            self._functions[name] = self._function(name, ctypes.CFUNCTYPE)
        result = self._functions[name](*arguments)
        if self.is_stopped:
            raise Stopped
        return result

    def stop(self) -> None:
        """From any thread: make this and every later call give up soon. The states are then of no use."""
        self.is_stopped = True
        self._stop_flag[0] = 1

    def bound(self, name: str) -> Callable[[], float]:
        """A short kernel as a Python function. It keeps the GIL, which would take longer to hand over."""
        return self._function(name, ctypes.PYFUNCTYPE)

    def _function(self, name: str, prototype: Callable[..., Any]) -> Callable[..., Any]:
        function = self.program.module.functions[name]
        parameters = [_C_TYPES[parameter.kind] for parameter in function.parameters[1:]]
        signature = prototype(_C_TYPES[function.result[0]], ctypes.c_void_p, *parameters)
        return functools.partial(signature(self._library.address(name)), ctypes.c_void_p(self._address))

    def failures(self) -> list[tuple[Site, int, float]]:
        """Each check that has failed since the last call, with how often and a witness."""
        found = []
        for site, array in self.program.sites.items():
            tally = self[array]
            if tally[0]:
                found.append((site, int(tally[0]), float(tally[1])))
                tally[0] = 0
        return found


def _allocate(arrays: list[Expr]) -> dict[Expr, NDArray[Any]]:
    """Zeroed arrays in one block, padded at its end because the last vector load of a loop may run past an array."""
    sizes = [math.prod(array.shape) for array in arrays]
    spans = [size if size == 1 else size + -size % ALIGNMENT for size in sizes]
    block = np.zeros(sum(spans) + 2 * ALIGNMENT + MOST_LANES)
    start = -(block.ctypes.data // 8) % ALIGNMENT
    memory = {}
    for array, size, span in sorted(zip(arrays, sizes, spans, strict=True), key=lambda entry: entry[1] == 1):
        memory[array] = block[start : start + size].view(_DTYPES[array.type]).reshape(array.shape)
        start += span
    return memory
