"""Runs the snippets of each page in order, in a folder that holds only `examples/`.

| Fence | What is done with it |
|---|---|
| `mc` | Run as a model, briefly |
| `mc NAME`, or so with `bugs`, `csv`, `json`, `python` or `r` | Saved as that file, which a later snippet must use |
| `python` | Executed, in one namespace for the page |
| `sh` | Each line that starts with `mcdsl` is run, and exits 0 unless it ends in `# exits N` |
| `text output` | Must be part of what the last command printed |
| `text`, `toml`, and other tools' languages | Only shown |
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import mcdsl
from mcdsl.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(.*?)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ONLY_SHOWN = {"text", "toml", "bugs", "stan", "pymc"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def run_command(line, capsys):
    capsys.readouterr()
    status = main(shlex.split(line, comments=True)[1:])
    printed = "".join(capsys.readouterr())
    stated = re.search(r"# exits (\d+)$", line)
    assert status == (int(stated[1]) if stated else 0), f"{line}\n{printed}"
    return printed


@each_page
@pytest.mark.usefixtures("forget_plugins")
def test_snippets_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    snippets = FENCE.findall(page.read_text(encoding="utf-8"))
    namespace, printed = {}, ""
    for number, (label, text) in enumerate(snippets):
        match label.split():
            case ["mc"]:
                assert mcdsl.Model.from_string(text).run(draws=100, warmup=100, seed=1).warnings == [], text
            case ["mc" | "csv" | "json" | "python" | "bugs" | "r", name]:
                assert any(name in later for _, later in snippets[number + 1 :]), f"nothing uses {name}"
                Path(name).write_text(text, encoding="utf-8")
            case ["python"]:
                exec(compile(text, f"{page.name}, snippet {number + 1}", "exec"), namespace)
            case ["sh"]:
                for line in re.findall(r"^mcdsl .*", text, re.MULTILINE):
                    printed = run_command(line, capsys)
            case ["text", "output"]:
                assert text in printed
            case _:
                assert label in ONLY_SHOWN, f"label this fence as this file's docstring says:\n{text}"


@each_page
def test_links_lead_to_pages_and_headings(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for name, anchor in re.findall(r"\]\(([\w./-]+\.md)?(?:#([\w-]+))?\)", prose):
        target = (page.parent / name if name else page).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.*)", target.lower(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
