"""Recording all that a computation learns from its data, so that its outcome can serve other data of the same shape.

The data are sealed: code may pass them on, and derive other sealed arrays, but can look at them only by a question.
A computation that gets the same answers takes the same path. So new data need only have each derivation repeated and
each question asked again. Any other look raises `Unsealed`, so no unwitting code is wrongly reused.

A function that is passed to this module is called again for new data. It must change nothing, and must not read what
may change later. With no recording in progress it is simply called.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

_Value = TypeVar("_Value")


class Unsealed(BaseException):
    """Sealed data were needed in the open. It is no `Exception`, so that no handler takes it for a fault."""


class Sealed(NDArrayOperatorsMixin):
    """Stands for an array, and tells only its shape and type."""

    def __init__(self, contents: NDArray[Any]) -> None:
        self.contents = contents
        self.shape, self.size, self.ndim, self.dtype = contents.shape, contents.size, contents.ndim, contents.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if recording := _recording.get():
            if not recording.is_asking:
                raise Unsealed
            recording.has_looked = True
        return np.array(self.contents, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise Unsealed
        fixed = [each.copy() if isinstance(each, np.ndarray) else each for each in operands]
        return derived(lambda: ufunc(*map(np.asarray, fixed)))

    def any(self) -> bool:
        return decided(lambda: bool(np.asarray(self).any()))

    def all(self) -> bool:
        return decided(lambda: bool(np.asarray(self).all()))

    def reshape(self, *shape: int) -> NDArray[Any]:
        return derived(lambda: np.asarray(self).reshape(*shape))

    def __bool__(self) -> NoReturn:
        raise Unsealed


class Complete(Sealed):
    """Sealed numbers of which none is missing."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc is np.isnan and not options:
            return np.zeros(self.shape, bool)
        return super().__array_ufunc__(ufunc, method, *operands, **options)

    def copy(self) -> Complete:
        return self


class Recording:
    def __init__(self) -> None:
        self.is_asking = self.has_looked = False
        self._steps: list[Callable[[], bool]] = []  # each says whether the computation would go on as it did
        self._statements: list[tuple[object, Callable[[], Any]]] = []

    @contextmanager
    def in_progress(self) -> Iterator[None]:
        with _recording_as(self):
            yield

    def holds(self) -> bool:
        """Whether the sealed arrays' present contents give the same answers. If so, all that is derived is renewed."""
        with np.errstate(all="ignore"):
            return all(step() for step in self._steps)

    def restated(self, value: _Value) -> _Value:
        """What `stated` would give now in place of this. Any other value holds nothing of the data."""
        return next((function() for original, function in self._statements if original is value), value)

    def states_only(self, values: Sequence[object]) -> bool:
        """Otherwise figures from the data may have been copied from a statement to where they would not be renewed."""
        return all(any(original is value for value in values) for original, _ in self._statements)

    def _ask(self, function: Callable[[], _Value]) -> _Value:
        self.is_asking, self.has_looked = True, False
        try:
            return function()
        finally:
            self.is_asking = False


_recording: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextmanager
def _recording_as(recording: Recording | None) -> Iterator[None]:
    token = _recording.set(recording)
    try:
        yield
    finally:
        _recording.reset(token)


def _listener() -> Recording | None:
    """Within a function that is recorded whole, there is none."""
    recording = _recording.get()
    return None if recording is None or recording.is_asking else recording


def is_recording() -> bool:
    return _listener() is not None


def decided(question: Callable[[], _Value]) -> _Value:
    """An answer that `==` compares, and that most data are expected to share."""
    if not (recording := _listener()):
        return question()
    answer = recording._ask(question)
    if recording.has_looked:
        recording._steps.append(lambda: question() == answer)
    return answer


def derived(function: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """An array, which is sealed if it comes from sealed ones. Its shape must not depend on their values."""
    if not (recording := _listener()):
        return function()
    values = recording._ask(function)
    if not recording.has_looked:
        return values
    sealed = Sealed(np.asarray(values))

    def renew() -> bool:
        sealed.contents = function()
        return True

    recording._steps.append(renew)
    return cast(NDArray[Any], sealed)


def stated(function: Callable[[], _Value]) -> _Value:
    """A value whose figures from the data are only ever reported, so that no decision rests on them."""
    if not (recording := _listener()):
        return function()
    value = recording._ask(function)
    if recording.has_looked:
        recording._statements.append((value, function))
    return value


def amended(value: _Value, change: Callable[[_Value], _Value]) -> _Value:
    """`change(value)`, which takes the place of a value that may have been stated."""
    result = change(value)
    statements = recording._statements if (recording := _listener()) else []
    for number, (original, function) in enumerate(statements):
        if original is value:
            statements[number] = result, lambda function=function: change(function())  # type: ignore[misc]
    return result


@contextmanager
def unrecorded() -> Iterator[None]:
    """For a use of the present contents that whoever replays the recording will repeat."""
    with _recording_as(None):
        yield
