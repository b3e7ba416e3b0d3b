"""Running compiled code once for each stored draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum

import numpy as np

from mcdsl import expr as ex
from mcdsl.expr import Expr, Type
from mcdsl.graph import Output
from mcdsl.graph.rows import flat_position
from mcdsl.inference.chains import Chains
from mcdsl.inference.recording import Trace
from mcdsl.native import Kernel, Machine, Program, kernel
from mcdsl.results import Quantity
from mcdsl.results.quantity import Floats
from mcdsl.results.storage import rows_in_a_piece

States = Mapping[Expr, Floats]  # for each variable's storage, its draws as (chain, draw, *shape)


class Stream(IntEnum):
    """Each purpose has random numbers of its own. The sampler's are stream 0."""

    NONE = 0
    REPLICATES = 1001
    NEW_ROWS = 1002
    FAKE_DATA = 1003
    PRIOR = 1004


def replay(
    states: States,
    size: tuple[int, int],
    outputs: Sequence[Output],
    emit: Callable[[Kernel], None] = lambda _: None,
    seed: int = 0,
    stream: Stream = Stream.NONE,
) -> list[Quantity]:
    """For each of the `size` chains and draws: load the states, run what `emit` writes, and record the outputs."""
    (chain_count, draws), trace = size, Trace(outputs, size[0])
    trace.resize(draws, slice(0))
    sources = {storage: ex.state("source", (2, math.prod(storage.shape))) for storage in states}
    program, first, count = Program(), ex.local(Type.INT), ex.local(Type.INT)
    with kernel(program, "replay", first, count) as k, k.loop(ex.index(2), count) as offset:
        row = k.let(first + offset)
        for storage, source in sources.items():
            with k.loops(at := ex.indices(storage.shape)):
                k.set(storage[at], source[offset, flat_position(storage.shape, at)])
        emit(k)
        trace.emit(k, row)
    program.compile()
    chains = Chains(program, seed, chain_count, stream)
    for chain, machine in enumerate(chains.machines):
        machine.attach(trace.array, trace.draws[chain])
    numbers = {machine: chain for chain, machine in enumerate(chains.machines)}
    step = rows_in_a_piece(8 * sum(source.shape[1] for source in sources.values()))

    def run(machine: Machine, done: int, batch: int) -> None:
        for start in range(done, done + batch, step):
            rows = min(step, done + batch - start)
            for storage, source in sources.items():
                piece = states[storage][numbers[machine], start : start + rows]
                machine.attach(source, np.ascontiguousarray(piece).reshape(rows, source.shape[1]))
            machine.call("replay", start, rows)

    chains.advance(draws, run, math.inf, lambda _: None)
    if chains.interrupted:
        raise KeyboardInterrupt
    return [trace.quantity(columns, draws, may_be_constant=True) for columns in trace.columns]
