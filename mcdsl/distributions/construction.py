"""From the arrays that a model passes to a distribution, to one distribution for each row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from mcdsl import expr as ex
from mcdsl.distributions.base import Batch, Distribution, require_fixed_length
from mcdsl.distributions.components import Components
from mcdsl.distributions.domains import Domain
from mcdsl.distributions.family import Family
from mcdsl.errors import ModelError
from mcdsl.expr import Axis, Expr, Tensor, broadcast

Argument: TypeAlias = Tensor | Batch | list[Batch]


class _Split(NamedTuple):
    rows: tuple[Axis, ...]
    event: tuple[Axis, ...]
    moved: Callable[[Mapping[Expr, Expr]], Any]  # one row's argument, with the indices of `rows` replaced


def build_batch(family: type[Family], arguments: Sequence[Argument], keywords: Mapping[str, Argument]) -> Batch:
    form, bound = family.bind(arguments, keywords)
    last = list(bound.values())[-1] if bound else None
    for name, value in bound.items():
        if form.parameters[name].may_be_single and isinstance(value, Tensor) and not value.axes:
            axis = last.axes[-1].renewed() if isinstance(last, Tensor) and last.axes else Axis(ex.index(1))
            bound[name] = Tensor([axis], value.body)
    splits = {name: _split(f"{family.name}'s {name}", form.parameters[name], value) for name, value in bound.items()}
    events = [(name, axis) for name, split in splits.items() for axis in split.event]
    for name, axis in events:
        require_fixed_length(axis, f"{family.name}'s {name}")
        if axis.over.size == 0:
            raise ModelError(f"{family.name}'s {name} is empty")
        first, size = events[0][0], events[0][1].over.size
        if axis.over.size != size:
            sizes = f"{first} has {size} and {name} has {axis.over.size}"
            raise ModelError(f"{family.name}'s arguments differ in length: {sizes}")
    broadcast([[axis] for _, axis in events])  # compares their labels
    axes, moves = broadcast([split.rows for split in splits.values()])
    return Batch(axes, family(**{name: splits[name].moved(move) for name, move in zip(splits, moves, strict=True)}))


def _split(subject: str, domain: Domain[Any], value: Argument) -> _Split:
    if isinstance(value, Tensor) and domain.holder in (Expr, Tensor):
        return _split_array(subject, domain, value)
    if isinstance(value, Batch) and domain.holder is Distribution:
        return _Split(value.axes, (), value.distribution.substitute)
    if not isinstance(value, Tensor) and domain.holder is Components:
        rows, components = _stacked(value) if isinstance(value, Batch) else _listed(value)
        return _Split(rows, components.axes, components.substitute)
    wanted = "a number" if domain.holder is Expr else domain.description
    found = "a number" if isinstance(value, Tensor) else "a distribution" if isinstance(value, Batch) else "a list"
    raise ModelError(f"{subject} must be {wanted}, not {found}")


def _split_array(subject: str, domain: Domain[Any], value: Tensor) -> _Split:
    if domain.rank == 0:
        return _Split(value.axes, (), lambda move: ex.substitute(value.body, move))
    if len(value.axes) < domain.rank:
        raise ModelError(
            f"{subject} must be {domain.description}, but is {'a vector' if value.axes else 'a single value'}"
        )
    rows, event = value.axes[: -domain.rank], value.axes[-domain.rank :]
    if len({axis.over.size for axis in event}) > 1:
        raise ModelError(f"{subject} must be a square matrix, but has {ex.shape_text(value.shape)}")
    if domain.may_be_ragged and (length := event[0].length) is not None:
        event = (event[0]._replace(length=None),)
        value = Tensor(event, ex.select(event[0].over < length, value.body, 0))
    return _Split(rows, event, Tensor(event, value.body).substitute)


def _stacked(batch: Batch) -> tuple[tuple[Axis, ...], Components]:
    """The components along the last axis of a batch."""
    return batch.axes[:-1], Components(batch.axes[-1] if batch.axes else Axis(ex.index(1)), [batch.distribution])


def _listed(batches: list[Batch]) -> tuple[tuple[Axis, ...], Components]:
    rows, moves = broadcast([batch.axes for batch in batches])
    members = [batch.distribution.substitute(move) for batch, move in zip(batches, moves, strict=True)]
    return rows, Components(Axis(ex.index(len(members))), members)
