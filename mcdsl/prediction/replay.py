"""Running compiled code once for each stored draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum

import numpy as np

from mcdsl import expr as ex
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Type
from mcdsl.graph import Output
from mcdsl.graph.rows import flat_position
from mcdsl.inference.chains import Chains
from mcdsl.inference.recording import MOST_TRACE_BYTES, Trace
from mcdsl.native import Kernel, Machine, Program, kernel
from mcdsl.results import Quantity
from mcdsl.results.quantity import Floats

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
    if (needed := 8 * chain_count * draws * trace.width) > MOST_TRACE_BYTES:
        message = f"{chain_count * draws:,} draws of {trace.width:,} values would take {needed / 2**30:,.0f} GB"
        raise ModelError(f"{message}, and the limit is {MOST_TRACE_BYTES >> 30}", hint="use fewer draws")
    trace.resize(draws, slice(0))
    sources = {storage: ex.state("source", (2, math.prod(storage.shape))) for storage in states}
    program, first, count = Program(), ex.local(Type.INT), ex.local(Type.INT)
    with kernel(program, "replay", first, count) as k, k.loop(ex.index(2), count) as offset:
        row = k.let(first + offset)
        for storage, source in sources.items():
            with k.loops(at := ex.indices(storage.shape)):
                k.set(storage[at], source[row, flat_position(storage.shape, at)])
        emit(k)
        trace.emit(k, row)
    program.compile()
    chains = Chains(program, seed, chain_count, stream)
    for chain, machine in enumerate(chains.machines):
        machine.attach(trace.array, trace.draws[chain])
        for storage, source in sources.items():
            machine.attach(source, np.ascontiguousarray(states[storage][chain].reshape(draws, source.shape[1])))

    def run(machine: Machine, done: int, batch: int) -> None:
        machine.call("replay", done, batch)

    chains.advance(draws, run, math.inf, lambda _: None)
    if chains.interrupted:
        raise KeyboardInterrupt
    return [trace.quantity(columns, draws, may_be_constant=True) for columns in trace.columns]
