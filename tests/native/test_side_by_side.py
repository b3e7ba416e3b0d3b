"""Copies of a computation in SIMD lanes, and sums of logarithms, against NumPy."""

import numpy as np
import pytest
from scipy import special

from mcdsl import expr as ex
from mcdsl.native import LANES, Program, kernel, side_by_side

RANDOM = np.random.default_rng(1)


def run(body):
    """Gives each lane's input and output, or None if the body cannot run side by side."""
    program, inputs, outputs = Program(), ex.state("inputs", [2 * LANES]), ex.state("outputs", [2 * LANES])
    call = side_by_side(program, lambda k, lane: k.set(outputs[lane], body(k, k.let(inputs[lane]))), 2 * LANES)
    if call is None:
        return None
    with kernel(program, "run") as k:
        call(k, 2 * LANES)
    program.compile()
    machine = program.machine(np.random.SeedSequence(1))
    machine[inputs][...] = RANDOM.normal(size=2 * LANES)
    machine.call("run")
    return machine[inputs], machine[outputs]


def test_scans_scatters_and_tables_have_a_copy_for_each_lane():
    groups, x = RANDOM.integers(0, 7, 40), ex.local()
    (row, step), cell, filled = ex.indices([40, 40]), ex.index(7), ex.carry(40)
    series = ex.scan(filled, step, step, ex.tanh(x + 0.5 * filled[ex.maximum(step - 1, 0)]))
    sums = ex.scatter([row], [7], [ex.data(groups)[row]], series[row] * x)
    chosen = ex.tabulate([cell], ex.exp(sums[cell] / 9))[ex.to_int(ex.clamp(ex.floor(abs(4 * x)), 0, 6))]
    whole = ex.logsumexp(cell, sums[cell]) + chosen
    inputs, outputs = run(lambda k, own: ex.substitute(whole, {x: own}))
    assert outputs == pytest.approx([float(ex.evaluate(whole, (), {x: value})) for value in inputs], rel=1e-12)


def test_a_branch_changes_only_the_lanes_that_take_it():
    def body(k, x):
        total, scratch = k.var(1.0), ex.state("scratch", [2])
        k.set(scratch[ex.index(2)], 10.0)
        with k.when(x > 0):
            k.set(total, x)
            k.add(scratch[1], k.random("uniform"))
        return total + ex.ceil(scratch[1])

    inputs, outputs = run(body)
    assert outputs == pytest.approx(np.where(inputs > 0, inputs + 11, 11))


def test_lanes_that_would_leave_a_loop_at_different_times_are_refused():
    def body(k, x):
        left = k.var(x)
        with k.repeat():
            k.stop_if(left > 3)
            k.add(left, 1.0)
        return left

    assert run(body) is None


@pytest.mark.parametrize("special_value", [1.0, 0.0, -1.0, 5e-324, 1e308, np.inf, np.nan])
@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (lambda x: 3 * x - ex.log(x), lambda x: 3 * x - np.log(x)),
        (lambda x: ex.softplus(-x), lambda x: np.logaddexp(0, -x)),
        (
            lambda x: ex.logsumexp(k := ex.index(3), ex.log(x) * (k + 1)),
            lambda x: special.logsumexp(np.log(x)[:, None] * [1, 2, 3], axis=1),
        ),
    ],
    ids=["log", "softplus", "logsumexp"],
)
def test_a_sum_of_logarithms_keeps_its_digits_and_its_limits(term, expected, special_value):
    values = np.append(np.exp(RANDOM.uniform(-200, 5, 2002)), special_value)
    program, x, row = Program(), ex.state("x", values.shape), ex.index(len(values))
    with kernel(program, "sum") as k:
        k.returns(ex.total(row, term(x[row])))
    program.compile()
    machine = program.machine(np.random.SeedSequence(1))
    machine[x][...] = values
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(machine.call("sum"), expected(values).sum(), rtol=1e-13)
