"""What a worker must share with the process that sent it work, if both are to plan and draw alike."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import pickle
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mcdsl.distributions import DISTRIBUTIONS
from mcdsl.errors import ModelError
from mcdsl.graph.functions import FUNCTIONS
from mcdsl.inference.loading import installed
from mcdsl.inference.registry import PROJECT
from mcdsl.inference.workers import WorkerError, check_versions, versions

_SENDER = os.urandom(16).hex()  # threads and forks of this process have it too, and so have its plugins already

_adopted: dict[str, bytes] = {}
_lock = threading.Lock()


class Unsendable(ModelError):
    """Work that can only be done in this process."""


def packed(value: object) -> bytes:
    """Unlike pickle alone, this also takes what a script or a notebook defines."""
    import cloudpickle  # type: ignore[import-untyped]

    try:
        return bytes(cloudpickle.dumps(value))
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise Unsendable(f"cannot send work between processes: {error}") from error


class _Plugin(NamedTuple):
    """One given by `--plugin` or `load_plugin`: a file's path and text, or a name for an object and its pickle."""

    key: str
    content: bytes
    is_file: bool

    @classmethod
    def of(cls, plugin: object) -> _Plugin:
        hint = "load it from a .py file that stays in place, or install it on the workers"
        try:
            if isinstance(plugin, Path):
                return cls(str(plugin), plugin.read_bytes(), True)
            if getattr(plugin, "__name__", None) == "__main__":
                raise Unsendable("it is the running script")
            return cls(f"{_SENDER}-{id(plugin)}", packed(plugin), False)
        except (OSError, Unsendable) as error:
            cause = error.message if isinstance(error, ModelError) else error.strerror
            raise Unsendable(f"the plugin {plugin} cannot go to workers: {cause}", hint=hint) from error

    def load(self) -> None:
        path = Path(self.key)
        if self.key in _adopted:
            if self.is_file and _adopted[self.key] != self.content:
                raise ModelError(f"it has an earlier version of the plugin {path.name}")
            return
        if not self.is_file:
            installed().load(pickle.loads(self.content))
        elif path.is_file() and path.read_bytes() == self.content:  # there it finds any files beside it
            installed().load(path)
        else:
            with tempfile.TemporaryDirectory() as folder:
                copy = Path(folder, path.name)
                copy.write_bytes(self.content)
                installed().load(copy)
        _adopted[self.key] = self.content


class Environment(NamedTuple):
    sender: str
    versions: dict[str, str]
    plugins: list[_Plugin]
    offers: set[str]

    @classmethod
    def here(cls) -> Environment:
        return cls(_SENDER, _versions(), list(map(_Plugin.of, installed()._loaded)), _offers())

    def adopt(self) -> None:
        """Load the sender's plugins in this process, or refuse its work."""
        check_versions(self.versions, _versions())
        try:
            with _lock:
                self._match_plugins()
        except (ModelError, ImportError) as error:
            raise WorkerError.unusable(error.message if isinstance(error, ModelError) else str(error)) from None

    def _match_plugins(self) -> None:
        if self.sender != _SENDER or self.offers != _offers():
            for plugin in self.plugins:
                plugin.load()
        # One more sampler could win a variable, and give other draws.
        if extra := _offers() - self.offers:
            raise ModelError(f"it has the {min(extra)}, which this run has not")
        if missing := self.offers - _offers():
            raise ModelError(f"it lacks the {min(missing)}")


@functools.cache
def _versions() -> dict[str, str]:
    points = importlib.metadata.entry_points(group=PROJECT)
    return versions() | {point.dist.name: point.dist.version for point in points if point.dist}


def _offers() -> set[str]:
    kinds: dict[str, Iterable[str]]
    kinds = {"sampler": installed().registry.samplers, "distribution": DISTRIBUTIONS, "function": FUNCTIONS}
    return {f"{kind} '{name}'" for kind, names in kinds.items() for name in names}
