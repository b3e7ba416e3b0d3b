"""Runs the commands in gallery.md, and keeps the picture that each one draws in gallery/."""

import contextlib
import io
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from mcdsl.cli import main

DOCS = Path(__file__).resolve().parent
COLOURS, SCALES, MOST_BYTES = 96, (1, 0.75, 0.6), 80_000


def make_pictures() -> None:
    commands = re.findall(r"^mcdsl (.*)", (DOCS / "gallery.md").read_text(encoding="utf-8"), re.MULTILINE)
    (DOCS / "gallery").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(DOCS.parent / "examples", "examples")
        for command in commands:
            arguments = shlex.split(command)
            with contextlib.redirect_stdout(io.StringIO()):
                if status := main(arguments):
                    raise SystemExit(f"mcdsl {command} exited with {status}")
            name = arguments[arguments.index("--plot") + 1]
            shrink(Path(name), DOCS / "gallery" / name)


def shrink(source: Path, target: Path) -> None:
    """With a palette, at the largest scale that keeps the file small."""
    with Image.open(source) as image:
        for scale in SCALES:
            ImageOps.scale(image.convert("RGB"), scale).quantize(COLOURS).save(target, optimize=True)
            if target.stat().st_size <= MOST_BYTES:
                break
    print(f"{target.name}: {target.stat().st_size // 1000} KB")


if __name__ == "__main__":
    make_pictures()
