"""The hot loops against this machine's limits of arithmetic and memory, with its widest vectors and with AVX2."""

from __future__ import annotations

import re
import timeit
from collections.abc import Callable

import numpy as np
from measuring import print_table

from mcdsl import expr as ex
from mcdsl.expr import Expr
from mcdsl.native import Kernel, Program, jit, kernel, side_by_side

_SHORT, _REPEATS = 2048, 200  # the array stays in the first-level cache
_ROWS, _COLUMNS, _PROPOSALS, _CHAINS = 100_000, 20, 32, 12
_ARITHMETIC = re.compile(r"^\s+v(?!mov|p?broadcast|zeroupper|extract|insert)\w+\s.*%[yz]mm", re.MULTILINE)
RANDOM = np.random.default_rng(1)


def measure(body: Callable[[Kernel], Expr | None], inputs: dict[Expr, np.ndarray]) -> tuple[float, str]:
    """The least seconds for one call, and the listing."""
    program = Program()
    with kernel(program, "timed") as k:
        k.returns(ex.ZERO if (result := body(k)) is None else result)
    program.compile()
    machine = program.machine(np.random.SeedSequence(1))
    for state, values in inputs.items():
        machine[state][...] = values
    seconds = min(timeit.repeat(lambda: machine.call("timed"), number=1, repeat=30))
    return seconds, jit.assembly(program.module, jit._target())


def elementwise(function: Callable[[Expr], Expr], is_summed: bool = False) -> tuple[float, float]:
    """Nanoseconds for an element, and the vector instructions of arithmetic for a vector of them."""
    x, y, i = ex.state("x", [_SHORT]), ex.state("y", [_SHORT]), ex.index(_SHORT)

    def body(k: Kernel) -> None:
        with k.loop(ex.index(_REPEATS)) as repeat:
            k.set(*((y[repeat], ex.total(i, function(x[i]))) if is_summed else (y[i], function(x[i]))))

    seconds, listing = measure(body, {x: RANDOM.uniform(0.1, 20, _SHORT)})
    return 1e9 * seconds / _SHORT / _REPEATS, _in_longest_block(listing) / 2  # long loops hold two vectors


def _in_longest_block(listing: str) -> int:
    return max(len(_ARITHMETIC.findall(block)) for block in re.split(r"^\s+j\w+\s", listing, flags=re.MULTILINE))


def operations_a_nanosecond() -> float:
    """Vector instructions, from chains that do not wait for each other."""
    x, lanes, steps = ex.state("x", [16]), jit.native_lanes(), 100_000

    def chains(k: Kernel, lane: Expr) -> None:
        start = k.let(x[lane])
        sums = [k.var(start + n) for n in range(_CHAINS)]
        with k.loop(ex.index(steps)):
            k.set_all((each, each + start if n % 2 else each * start) for n, each in enumerate(sums))
        k.set(x[lane], ex.minimum(ex.add_all(sums), 1.0))

    seconds, _ = measure(lambda k: side_by_side(k.program, chains, lanes=lanes)(k, lanes), {x: np.ones(16)})
    return _CHAINS * steps / seconds / 1e9


def rows_for(name: str) -> list[dict[str, object]]:
    lanes, peak = jit.native_lanes(), operations_a_nanosecond()
    X, sign = ex.data(RANDOM.normal(size=(_ROWS, _COLUMNS))), ex.data(RANDOM.choice([-1.0, 1.0], _ROWS))
    (row, column), b = ex.indices(X.shape), ex.state("b", [_COLUMNS])
    density = ex.total(row, ex.softplus(sign[row] * ex.total(column, X[row, column] * b[column])))
    heights, slope, flat = ex.state("heights", [_PROPOSALS]), ex.state("slope", b.shape), ex.state("X", [X.attr.size])

    def one_proposal(k: Kernel, lane: Expr) -> None:
        k.set(b[column], 0.01 * lane + 0.1)
        k.set(heights[lane], density)

    def gradient(k: Kernel) -> Expr:
        (tensor,) = ex.gradient(density, [b])
        value, *_ = k.let_all([density, *(part for part in ex.walk(tensor.body) if part.binders and not part.free)])
        k.set(slope[column], tensor[column])
        return value

    arithmetic = {label: elementwise(f) for label, f in {"exp": ex.exp, "log": ex.log, "lgamma": ex.lgamma}.items()}
    arithmetic["sum of softplus"] = softplus = elementwise(ex.softplus, is_summed=True)
    batch, _ = measure(lambda k: side_by_side(k.program, one_proposal, _PROPOSALS, lanes=_PROPOSALS)(k, _PROPOSALS), {})
    arithmetic["logistic density, 32 proposals"] = 1e9 * batch / _ROWS / _PROPOSALS, softplus[1] + _COLUMNS + 1
    figures = {label: (time, count / lanes / peak, "arithmetic") for label, (time, count) in arithmetic.items()}
    reading, _ = measure(lambda k: ex.total(i := ex.index(*flat.shape), flat[i]), {flat: X.attr.ravel()})
    figures["logistic gradient"] = 1e9 * measure(gradient, {b: 0.1})[0] / _ROWS, 1e9 * reading / _ROWS, "memory"
    return [
        {"Vectors": name, "Kernel": label, "ns for each row": time, "Limit": kind, "Share of it": f"{least / time:.0%}"}
        for label, (time, least, kind) in figures.items()
    ]


def main() -> None:
    rows = rows_for(f"{64 * jit.native_lanes()} bits")
    if jit.native_lanes() > 4:
        with jit.targeting(jit.host()._replace(cpu="x86-64-v3", features="+avx,+avx2,+fma")):
            rows += rows_for("AVX2")
    print_table(rows)


if __name__ == "__main__":
    main()
