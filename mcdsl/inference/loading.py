"""The pluggy hooks, finding plugins, and keeping one plugin's faults from looking like ours or stopping other runs."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pluggy

from mcdsl.distributions import DISTRIBUTIONS, Family
from mcdsl.errors import ModelError
from mcdsl.expr import Operand
from mcdsl.graph.functions import FUNCTIONS, lift
from mcdsl.inference.registry import PROJECT, Registry
from mcdsl.inference.samplers import Option, Sampler

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


class PluginError(ModelError):
    """A plugin's own code failed. The exception that it raised is the `__cause__`."""


class _Hooks:
    @_hookspec
    def mcdsl_samplers(self) -> list[Sampler]:  # type: ignore[empty-body]
        """The samplers that a plugin provides."""

    @_hookspec
    def mcdsl_distributions(self) -> list[type[Family]]:  # type: ignore[empty-body]
        """Distributions, which models call by the names of these classes."""

    @_hookspec
    def mcdsl_functions(self) -> Mapping[str, Callable[..., Operand]]:  # type: ignore[empty-body]
        """Elementwise functions by name. Each takes an expression for each argument, and gives one."""


class Plugins:
    def __init__(self) -> None:
        self.registry = Registry()
        self.broken: list[str] = []  # a sentence about each installed plugin that could not be loaded
        self._origins: dict[tuple[str, str], str] = {}  # of each (kind, name) that a plugin provides
        self._packages: dict[str, str] = {}  # the plugin that each top-level module belongs to
        self._loaded: list[object] = []

    @property
    def files(self) -> list[Path]:
        """Of the plugins that were loaded by their paths."""
        return [each for each in self._loaded if isinstance(each, Path)]

    def load_installed(self) -> None:
        for point in sorted(importlib.metadata.entry_points(group=PROJECT), key=lambda point: point.name):
            origin = point.dist.name if point.dist else point.name
            try:
                with _loading(origin):
                    plugin = point.load()
                self._add(plugin, origin)
            except PluginError as error:
                if origin == PROJECT:
                    raise
                self.broken.append(error.message)

    def load(self, plugin: object) -> None:
        """A Python file, or a module or other object with hooks. Loading one again changes nothing."""
        key = Path(plugin).resolve() if isinstance(plugin, str | os.PathLike) else plugin
        if key in self._loaded:
            return
        if isinstance(key, Path):
            self._add(self._import(key), key.name)
        else:
            self._add(plugin, getattr(plugin, "__name__", type(plugin).__name__))
        self._loaded.append(key)

    def _import(self, path: Path) -> object:
        spec = importlib.util.spec_from_file_location(f"mcdsl_plugin_file_{len(self._loaded)}", path)
        if not (spec and spec.loader and path.is_file()):
            raise ModelError(f"the plugin {path} must be a .py file that exists")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        with _loading(path.name):
            spec.loader.exec_module(module)
        return module

    def _add(self, plugin: object, origin: str) -> None:
        """All that it offers, or nothing."""
        with _loading(origin):
            samplers, families, functions = _offers(plugin)
        names = [("sampler", sampler.name) for sampler in samplers]
        names += [*(("distribution", family.name) for family in families), *(("function", f) for f in functions)]
        for number, (kind, name) in enumerate(names):
            in_use = self.registry.samplers if kind == "sampler" else DISTRIBUTIONS.keys() | FUNCTIONS.keys()
            if name in in_use or (kind, name) in names[:number]:
                other = self._origins.get((kind, name), PROJECT if name in in_use else origin)
                raise ModelError(f"both {other} and {origin} provide a {kind} '{name}'", hint="remove or rename one")
        self._origins |= dict.fromkeys(names, origin)
        for sampler in samplers:
            self.registry.add(sampler, origin)
        DISTRIBUTIONS.update({family.name: family for family in families})
        FUNCTIONS.update(functions)
        if origin != PROJECT and (module := inspect.getmodule(plugin) or inspect.getmodule(type(plugin))):
            self._packages[module.__name__.partition(".")[0]] = origin

    @contextmanager
    def attributing(self) -> Iterator[None]:
        """An exception that passed through a plugin's code is that plugin's. A user's error may be a broken one's."""
        try:
            yield
        except ModelError as error:
            if self.broken and error.message.startswith("unknown "):
                raise ModelError("\n".join([error.message, *self.broken]), error.span, error.hint) from None
            raise
        except MemoryError:
            raise
        except Exception as error:
            for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
                if origin := self._packages.get(frame.f_globals.get("__name__", "").partition(".")[0]):
                    place = f"{frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}"
                    raise PluginError(f"the plugin {origin} failed: {_summary(error)}", hint=f"at {place}") from error
            raise


@contextmanager
def _loading(origin: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames and frames[-1].line else ""
        is_raised_by_us = isinstance(error, _Misfit | pluggy.PluginValidationError)
        cause = str(error) if is_raised_by_us else _summary(error) + place
        raise PluginError(f"the plugin {origin} could not be loaded: {cause}") from error


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


class _Misfit(Exception):
    pass


def _offers(plugin: object) -> tuple[list[Sampler], list[type[Family]], dict[str, Callable[..., Any]]]:
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(_Hooks)
    manager.register(plugin)
    manager.check_pending()  # a hook that this version does not have
    samplers = [sampler for offered in manager.hook.mcdsl_samplers() for sampler in offered]
    families = [family for offered in manager.hook.mcdsl_distributions() for family in offered]
    functions = {name: lift(body) for offered in manager.hook.mcdsl_functions() for name, body in offered.items()}
    if not manager.get_hookcallers(plugin):
        raise _Misfit("it has no function marked with @hookimpl")
    for sampler in samplers:
        if not isinstance(sampler, Sampler):
            raise _Misfit(f"{sampler!r} is not a Sampler; a Transition goes inside PythonSampler(...)")
        if not (sampler.name.replace("-", "_").isidentifier() and isinstance(sampler.description, str)):
            raise _Misfit(f"the sampler {sampler.name!r} needs a name that is one word, and a description")
        if not all(isinstance(option, Option) for option in sampler.options):
            raise _Misfit(f"the options of {sampler.name} must be a sequence of Option")
    if strays := [family for family in families if not (isinstance(family, type) and issubclass(family, Family))]:
        raise _Misfit(f"{strays[0]!r} is not a subclass of Univariate")
    return samplers, families, functions


@functools.cache
def installed() -> Plugins:
    """Those of this process: the installed ones, and any loaded since."""
    plugins = Plugins()
    plugins.load_installed()
    return plugins
