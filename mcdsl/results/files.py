"""Output files: which can be written, and writing one whole or not at all."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mcdsl.errors import ModelError
from mcdsl.results.export import write_csv

if TYPE_CHECKING:
    from mcdsl.results.result import Result

FilePath = str | os.PathLike[str]
Writer = Callable[["Result", Path], None]

_WRITERS: dict[str, Writer] = {".csv": write_csv}


def check_output(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse a path that could not be written or that is one of `inputs`, so that no run is wasted on it."""
    _writer_for(path)
    check_writable(path, inputs)


def check_writable(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    with _staging(path) as (_, target):
        if target.exists() and any(os.path.exists(source) and target.samefile(source) for source in inputs):
            raise ModelError(f"cannot write {path}: it is also an input of this run", hint="choose another name")


def write(result: "Result", path: FilePath) -> None:
    writer = _writer_for(path)
    with replacing(path) as staged:
        writer(result, staged)


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block ends well."""
    with _staging(path) as (staged, target):
        yield staged
        staged.replace(target)


def _writer_for(path: FilePath) -> Writer:
    writer = _WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        raise ModelError(f"cannot write {path}: unknown format", hint=f"the name must end in {' or '.join(_WRITERS)}")
    return writer


@contextmanager
def _staging(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """A new empty file that can be renamed onto the file that `path` leads to, and that file's path."""
    try:
        target = Path(os.path.realpath(path))
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise ModelError(f"cannot write {path}: it is {'read-only' if target.is_file() else 'not a regular file'}")
        staged = target.with_name(f".mcdsl-{os.urandom(8).hex()}.tmp")
        staged.touch(exist_ok=False)
        try:
            if target.exists():
                staged.chmod(stat.S_IMODE(target.stat().st_mode))
            yield staged, target
        finally:
            staged.unlink(missing_ok=True)
    except FileNotFoundError:
        raise ModelError(f"cannot write {path}: its folder does not exist") from None
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from None
