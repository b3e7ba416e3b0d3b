"""Compiling, targets and the lifetime of machine code."""

import ctypes
import gc
import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mcdsl
from mcdsl.native import foreign, jit, maths
from mcdsl.native.emit import F64, I64, PTR, VOID, Module, Variable

LINUX = "x86_64-unknown-linux-gnu"


def scalar_module(body):
    module = Module()
    function = module.function("f", [(F64, 1)], exported=True)
    function.finish(body(*function.parameters))
    return module


def call(library, x):
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library.address("f"))(x)


def sum_module(lanes, term):
    """f(count, values, totals) adds up term(values) in each lane."""
    module = Module()
    function = module.function("f", [(I64, 1), (PTR, 1), (PTR, 1)], exported=True)
    count, values, totals = function.parameters
    total = Variable(function.value(0.0, F64, lanes))
    with function.count(count, lanes) as at:
        total.set(total.get() + term(values.offset(at).load(F64, lanes)))
    totals.store(total.get())
    function.finish()
    return module


def test_a_loop_runs_at_the_native_width():
    lanes = jit.native_lanes()
    library = jit.compile_module(sum_module(lanes, maths.exp))
    values, totals = np.linspace(-3, 3, 64), np.empty(lanes)
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
    prototype(library.address("f"))(64, values.ctypes.data, totals.ctypes.data)
    assert totals.sum() == pytest.approx(np.exp(values).sum(), rel=1e-14)


@pytest.mark.parametrize(
    ("target", "lanes", "register"),
    [
        # LLVM prefers 256-bit registers on this CPU unless it sees that the code needs more.
        (jit.Target(LINUX, "skylake-avx512", "+avx,+avx512f"), 8, "%zmm"),
        (jit.Target(LINUX, "haswell", "+avx,-avx512f"), 4, "%ymm"),
        (jit.Target(LINUX, "x86-64"), 2, "%xmm"),
        (jit.Target("aarch64-unknown-linux-gnu", "generic", "+neon"), 2, ".2d"),
    ],
)
def test_native_vectors_fill_the_widest_registers(target, lanes, register):
    with jit.targeting(target):
        assert jit.native_lanes() == lanes
    listing = jit.assembly(sum_module(lanes, maths.log), target)
    divisions = [line for line in listing.splitlines() if "div" in line]
    assert len(divisions) == 1
    assert register in divisions[0]


@pytest.mark.parametrize("lanes", [1, 4])
def test_softplus_and_sigmoid_share_their_exponential(lanes):
    target = jit.Target(LINUX, "haswell")
    marker = "c.exp" if lanes == 1 else "vpsllq"
    alone = jit.assembly(sum_module(lanes, maths.softplus), target)
    both = jit.assembly(sum_module(lanes, lambda x: maths.softplus(x) + maths.sigmoid(x)), target)
    assert both.count(marker) == alone.count(marker) > 0


def test_arithmetic_is_not_reassociated():
    library = jit.compile_module(scalar_module(lambda x: (x + 1) - x))
    assert math.isnan(call(library, -math.inf))
    assert call(library, 1e300) == 0


def test_a_large_frame_and_block_copies_find_their_helpers():
    def through_the_stack(x):
        function = x.function
        first, second = (function.emit("alloca [4000 x double]", PTR) for _ in range(2))
        size, volatile = x.cast("fptosi", I64) * 8, function.value(True, "i1")
        function.call("llvm.memset.p0.i64", [first, function.value(0, I64).cast("trunc", "i8"), size, volatile], VOID)
        first.store(x)
        function.call("llvm.memcpy.p0.p0.i64", [second, first, size, volatile], VOID)
        return second.load(F64) + second.offset(3999).load(F64)

    module = scalar_module(through_the_stack)
    assert call(jit.compile_module(module), 4000) == 4000
    assert foreign.STACK_PROBE in jit.assembly(module, jit.Target("x86_64-pc-windows-msvc-elf", "x86-64"))


def test_threads_compile_and_free_modules_with_the_same_names():
    def compile_and_call(n):
        library = jit.compile_module(scalar_module(lambda x: maths.log(x) + n))
        return call(library, 1.0)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compile_and_call, range(24))) == list(range(24))


def test_the_engine_lives_and_dies_with_its_library():
    library = jit.compile_module(scalar_module(lambda x: x * 2))
    engine = weakref.ref(library._engine)
    gc.collect()
    assert call(library, 4) == 8
    del library
    assert engine() is None


def test_mistakes_raise_instead_of_aborting():
    with pytest.raises(KeyError):
        jit.compile_module(scalar_module(lambda x: x)).address("g")
    with pytest.raises(AttributeError, match="no_such_function"):
        jit.compile_module(scalar_module(lambda x: foreign.c_maths("no_such_function", x)))

    def used_outside_its_branch(x):
        with x.function.when(x > 0):
            doubled = x * 2
        return doubled + x

    with pytest.raises(RuntimeError, match="dominate"):
        jit.compile_module(scalar_module(used_outside_its_branch))


def test_new_data_under_the_same_plan_are_not_compiled_again(monkeypatch):
    model = mcdsl.Model.from_string("b ~ Normal(0, 1); y ~ Normal(b * x, 1)")
    model.run({"x": np.arange(20.0), "y": np.ones(20)}, seed=1)
    monkeypatch.setenv("MCDSL_NO_CACHE", "1")
    monkeypatch.setattr(jit, "_optimised", None)
    x, y = np.linspace(-1, 2, 33), np.linspace(3, 5, 33)
    summary = model.run({"x": x, "y": y}, seed=1).summary()["b"]
    assert abs(summary["mean"] - x @ y / (x @ x + 1)) < 4.5 * summary["mcse"]
