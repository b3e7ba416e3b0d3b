"""The examples that are installed with the package."""

import os
from pathlib import Path

import mcdsl
from mcdsl.errors import ModelError, did_you_mean


def _installed() -> dict[str, Path]:
    import mcdsl_examples

    return {path.stem: path for path in sorted(Path(mcdsl_examples.__file__).parent.glob("*.mc"))}


def listing() -> str:
    """Each name, with the comment that opens its file."""
    examples = _installed()
    width = max(map(len, examples))
    return "\n".join(
        f"{name:{width}}  {path.read_text(encoding='utf-8').splitlines()[0].removeprefix('# ')}"
        for name, path in examples.items()
    )


def files_of(name: str) -> list[Path]:
    """An example's model, then the data files that it reads."""
    examples = _installed()
    model = examples.get(name.removesuffix(".mc"))
    if model is None:
        hint = did_you_mean(name, examples) or f"the examples are {', '.join(examples)}"
        raise ModelError(f"there is no example called '{name}'", hint=hint)
    return [model, *mcdsl.Model.from_file(model).data_files]


def copy(files: list[Path], folder: Path) -> list[Path]:
    """Write none of the files if any of their names is taken."""
    copies = [folder / file.name for file in files]
    if taken := [path for path in copies if os.path.lexists(path)]:
        raise ModelError(f"{taken[0]} exists already, so nothing was copied", hint="choose another folder")
    started = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, path in zip(files, copies, strict=True):
            with path.open("xb") as stream:
                started.append(path)
                stream.write(file.read_bytes())
    except OSError as error:
        for path in started:
            path.unlink()
        raise ModelError(f"cannot copy into {folder}: {error.strerror}") from None
    return copies
