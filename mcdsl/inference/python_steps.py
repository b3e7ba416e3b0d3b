"""Samplers written in plain Python, which the compiled loop calls between its other steps."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from mcdsl import expr as ex
from mcdsl.analysis.coordinates import Coordinates, Part
from mcdsl.errors import ModelError
from mcdsl.expr import Expr, Type
from mcdsl.graph import Variable
from mcdsl.inference.blocks import Block, CompiledDensity, Density, Floats
from mcdsl.inference.line import split_continuous, watch_bounds
from mcdsl.inference.samplers import Claim, Declined, Kind, Option, Sampler, Step, Target
from mcdsl.native import Kernel, Machine

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


class Transition:
    """One chain's update of a block. Each chain makes its own, as `cls(block, **options)`."""

    name: ClassVar[str]
    description: ClassVar[str]
    options: ClassVar[Sequence[Option]] = ()
    warmup: ClassVar[int] = Step.warmup
    needs_gradient: ClassVar[bool] = False
    needs_parts: ClassVar[bool] = False  # `block.prior` and `block.likelihood`
    has_memory: ClassVar[bool] = False  # it carries replicas or momenta from one step to the next

    def __init__(self, block: Block) -> None:
        self.block = block

    def step(self, x: Floats) -> Floats:
        """The next point, from a move that leaves `block.logp` invariant."""
        raise NotImplementedError

    def tune(self, x: Floats) -> None:
        """Called with each new point of warm-up, and never after it."""

    def statistics(self) -> dict[str, float]:
        """Of the latest step, such as {"acceptance": 1}. The plan reports their means since warm-up."""
        return {}

    def save(self) -> Any:
        """For a checkpoint: numbers, text, arrays, lists, tuples and dicts. By default, the attributes."""
        random = getattr(getattr(self, "block", None), "random", None)
        return {name: value for name, value in vars(self).items() if not _is_remade(value, random)}

    def restore(self, saved: Any) -> None:
        """Take back what `save` gave, on an instance that has just been made."""
        vars(self).update(saved)


def _is_remade(value: object, random: object) -> bool:
    """What belongs to the block, which a new instance takes from its own."""
    owner = getattr(value, "__self__", value)
    return owner is not None and (isinstance(owner, Density) or owner is random)


class PythonSampler(Sampler):
    """Gives a `Transition` all the continuous variables that it is offered, as one block."""

    takes_discrete, runs_unasked = False, False

    def __init__(self, transition: type[Transition]) -> None:
        self.transition, self.name, self.description = transition, transition.name, transition.description
        self.options, self.has_memory = transition.options, transition.has_memory

    def claim(
        self, target: Target, variables: Sequence[Variable], options: Mapping[str, Any]
    ) -> Iterator[Claim | Declined]:
        chosen, refusals = split_continuous(variables)
        yield from refusals
        if not chosen:
            return
        kind = self.transition
        parts = list(Part) if kind.needs_parts else [Part.WHOLE]
        views = [Coordinates(target.graph, chosen, target.proofs, part, may_non_centre=False) for part in parts]
        read = frozenset().union(*(factor.log_density.inputs for factor in target.graph.factors_of(chosen)))
        others = [other.name for other in target.graph.variables if other.storage in read and other not in chosen]
        if kind.has_memory and others:  # what it remembers would belong to a density that has since changed
            yield Declined(tuple(chosen), f"it must move '{others[0]}' too, which its density depends on")
        elif kind.needs_gradient and (reason := views[0].why_no_gradient):
            yield Declined(tuple(chosen), reason)
        else:
            reason = f"{views[0].size:,} dimension{'s' * (views[0].size > 1)}, in Python"
            yield Claim(tuple(chosen), Kind.GENERIC, reason, _PythonStep(kind, options, views))


class _Chain:
    """An exception cannot pass through machine code, so it is kept until that returns."""

    def __init__(self, transition: Transition, position: Floats) -> None:
        self.transition, self._position = transition, position
        self.error: BaseException | None = None
        self.totals: dict[str, float] = {}
        self.draws = 0
        self.callback = _CALLBACK(self._guarded)

    def _guarded(self, warming_up: int) -> int:
        if self.error is None:
            try:
                self._advance(bool(warming_up))
            except BaseException as error:
                self.error = error
        return 0

    def _advance(self, warming_up: bool) -> None:
        transition = self.transition
        moved = transition.step(self._position.copy())
        if np.shape(moved) != self._position.shape or not np.isfinite(moved).all():
            wanted = f"an array of {len(self._position)} finite coordinates"
            raise ModelError(f"the step of the sampler '{transition.name}' must return {wanted}, not {moved!r}")
        self._position[...] = moved
        if warming_up:
            self.totals, self.draws = {}, 0
            transition.tune(self._position.copy())
        else:
            self.draws += 1
            for name, value in transition.statistics().items():
                self.totals[name] = self.totals.get(name, 0.0) + float(value)


class _PythonStep(Step):
    def __init__(self, kind: type[Transition], options: Mapping[str, Any], views: Sequence[Coordinates]) -> None:
        self._kind, self._options, self._views, self.warmup = kind, options, views, kind.warmup
        self._position, self._callback = ex.state("position", [views[0].size]), ex.state("callback", (), Type.INT)
        self._chains: dict[Machine, _Chain] = {}

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        coordinates = self._views[0]
        self._compiled = [CompiledDensity(kernel.program, view, self._kind.needs_gradient) for view in self._views]
        coordinates.emit_read(kernel, self._position)
        kernel.call_python(self._callback[()], ex.to_int(warming_up))
        coordinates.emit_write(kernel, self._position)
        with kernel.when(~warming_up):
            for variable in coordinates.variables:
                watch_bounds(kernel, variable)

    def start(self, machine: Machine) -> None:
        block = Block(self._compiled, machine, self._views[0].names)
        self._chains[machine] = _Chain(self._kind(block, **self._options), machine[self._position])
        self._connect(machine)

    def _connect(self, machine: Machine) -> None:
        machine[self._callback][...] = ctypes.cast(self._chains[machine].callback, ctypes.c_void_p).value

    def save(self, machine: Machine) -> Any:
        chain = self._chains[machine]
        return chain.totals, chain.draws, chain.transition.save()

    def restore(self, machine: Machine, saved: Any) -> None:
        self._connect(machine)  # the saved address was another process's
        chain = self._chains[machine]
        chain.totals, chain.draws, own = saved
        chain.transition.restore(own)

    def verify(self, machine: Machine) -> None:
        if error := self._chains[machine].error:
            raise error

    def statistics(self, machines: Sequence[Machine]) -> dict[str, float]:
        chains = [self._chains[machine] for machine in machines]
        draws, names = sum(chain.draws for chain in chains), dict.fromkeys(name for c in chains for name in c.totals)
        totals = {name: sum(chain.totals.get(name, 0.0) for chain in chains) for name in names}
        return {name: total if name == "divergences" else total / draws for name, total in totals.items()}
