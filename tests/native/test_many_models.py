"""Models built and run from several threads give what they give alone, and leave nothing behind."""

import ctypes
import gc
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mcdsl import Model
from mcdsl import expr as ex
from mcdsl.native import Program, kernel

glibc_only = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it asks glibc what is allocated")


class Usage(ctypes.Structure):
    _fields_ = [(f"field{n}", ctypes.c_size_t) for n in range(10)]  # struct mallinfo2


def allocated():
    gc.collect()
    report = ctypes.CDLL(None).mallinfo2
    report.restype = Usage
    usage = report()
    return usage.field4 + usage.field7  # mapped, and in use in the heap


def fit(successes):
    model = Model.from_string(f"p ~ Beta(1, 1); y ~ Binomial(n, p); observe y = k  # {successes}")
    return model.run({"n": 1100, "k": successes}, seed=successes, draws=20, chains=1)["p"].mean()


@glibc_only
def test_a_thousand_models_from_four_threads():
    with ThreadPoolExecutor(4) as threads:
        first = list(threads.map(fit, range(2, 102)))
        before = allocated()
        rest = list(threads.map(fit, range(102, 1002)))
        assert allocated() - before < 2_000_000
    assert first[:5] == list(map(fit, range(2, 7)))
    exact = np.arange(3, 1003) / 1102
    assert np.abs(np.array(first + rest) - exact).max() < 5 * np.sqrt(0.25 / 1103 / 20)


@glibc_only
def test_compiling_new_code_does_not_leak(monkeypatch):
    monkeypatch.setenv("MCDSL_NO_CACHE", "1")

    def compile_many(constants):
        for constant in constants:
            program, x, i = Program(), ex.state("x", [9]), ex.index(9)
            with kernel(program, "f") as k:
                k.returns(ex.total(i, x[i] * float(constant)))
            program.compile()
        return allocated()

    before = compile_many(range(2, 22))
    assert (compile_many(range(22, 62)) - before) / 40 < 8_000
