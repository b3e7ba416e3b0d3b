"""Another thread can end a call that would otherwise run for hours."""

import threading

import numpy as np
import pytest

from mcdsl import expr as ex
from mcdsl.native import Program, Stopped, kernel, subroutine


def double_sum(program, k):
    x, (i, j) = ex.state("x", [3_000_000]), ex.indices([3_000_000] * 2)
    k.returns(ex.total(i, ex.exp(ex.total(j, ex.tanh(x[i] - x[j])))))


def endless_calls(program, k):
    x = ex.state("x")

    def grow(callee):
        callee.add(x[()], 1.0)
        return x[()]

    call = subroutine(program, [], grow)
    with k.repeat():
        k.stop_if(call(k) < 0)


@pytest.mark.parametrize("body", [double_sum, endless_calls])
def test_a_running_call_is_stopped(body):
    program = Program()
    with kernel(program, "slow") as k:
        body(program, k)
    program.compile()
    machine = program.machine(np.random.SeedSequence(1))
    threading.Timer(0.05, machine.stop).start()
    with pytest.raises(Stopped):
        machine.call("slow")
