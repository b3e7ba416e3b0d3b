"""The cache of machine code on disk."""

import json
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcdsl.native import cache, jit
from mcdsl.native.emit import F64, Module

resource = pytest.importorskip("resource", reason="these rest on XDG_CACHE_HOME and POSIX permissions")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "mcdsl"


def fetch(key, fresh):
    return cache.cached(key, lambda: fresh)


def stored(folder, key, code):
    before = set(folder.glob("*"))
    fetch(key, code)
    (entry,) = set(folder.iterdir()) - before
    return entry


def test_entries_are_found_by_key_and_private_whatever_the_umask(folder):
    previous = os.umask(0)
    try:
        entry = stored(folder, "a", b"old")
    finally:
        os.umask(previous)
    assert (fetch("a", b"new"), fetch("b", b"new")) == (b"old", b"new")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry)] == [0o700, 0o600]


def test_any_truncation_or_changed_byte_is_a_miss_and_is_mended(folder):
    entry = stored(folder, "a", b"old")
    whole = entry.read_bytes()
    cut = [whole[:n] for n in range(len(whole))]
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole))]
    for damaged in [*cut, *flipped, whole + b"\0", stored(folder, "b", b"other").read_bytes()]:
        entry.write_bytes(damaged)
        assert (fetch("a", b"new"), fetch("a", b"newer")) == (b"new", b"new")


@pytest.mark.parametrize("permission", [stat.S_IWGRP, stat.S_IWOTH])
@pytest.mark.parametrize("is_folder", [False, True])
def test_what_others_can_write_is_not_trusted(folder, permission, is_folder):
    entry = stored(folder, "a", b"old")
    (folder if is_folder else entry).chmod(0o700 | permission)
    assert fetch("a", b"new") == b"new"


def test_the_folder_of_another_user_is_neither_read_nor_written(folder, monkeypatch):
    entry = stored(folder, "a", b"old")
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert fetch("a", b"new") == fetch("b", b"new") == b"new"
    assert list(folder.iterdir()) == [entry]


def test_it_can_be_turned_off(folder, monkeypatch):
    monkeypatch.setenv("MCDSL_NO_CACHE", "1")
    assert (fetch("a", b"old"), fetch("a", b"new")) == (b"old", b"new")
    assert not folder.exists()


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.parent.touch()
    assert (fetch("a", b"old"), fetch("a", b"new")) == (b"old", b"new")


def test_a_write_that_fails_part_way_leaves_nothing(folder):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        code = fetch("a", bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert code == bytes(1000)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(("limit", "value"), [("MOST_ENTRIES", 3), ("MOST_BYTES", 3500)])
def test_the_entry_unused_for_longest_goes_first(folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    entries = [stored(folder, key, bytes(1000)) for key in "abc"]
    (notes := folder / "notes.txt").touch()
    for age, path in enumerate([notes, *entries]):
        os.utime(path, (age, age))
    fetch("a", b"")
    newest = stored(folder, "d", bytes(1000))
    assert set(folder.iterdir()) == {notes, entries[0], entries[2], newest}


def test_concurrent_writers_and_evictions_never_give_wrong_code(monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 3)
    codes = [bytes([n % 5]) * 50_000 for n in range(300)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda code: fetch(str(code[0]), code), codes)) == codes


def test_code_for_another_cpu_or_compiler_is_kept_apart(folder, monkeypatch):
    module = Module()
    function = module.function("f", [(F64, 1)], exported=True)
    function.finish(function.parameters[0] * 3)

    def entries_after_compiling():
        jit._object_code.cache_clear()
        jit.compile_module(module)
        return len(list(folder.iterdir()))

    assert entries_after_compiling() == entries_after_compiling() == 1
    with jit.targeting(jit.host()._replace(features="")):
        assert entries_after_compiling() == 2
    monkeypatch.setattr(jit, "_compiler", lambda: ("another version",))
    assert entries_after_compiling() == 3


def test_a_later_process_compiles_nothing_and_makes_the_same_draws(folder, tmp_path):
    def run(**environment):
        (tmp_path / "m.mc").write_text("a ~ Cauchy(0, 1); y ~ Logistic(a, 1); observe y = 1")
        line = [sys.executable, "-m", "mcdsl.cli", "run", "m.mc", "--seed", "1", "--json"]
        output = subprocess.run(line, cwd=tmp_path, env=os.environ | environment, capture_output=True, check=True)
        return json.loads(output.stdout)["summary"], {entry: entry.stat().st_ino for entry in folder.glob("*")}

    (uncached, none), first, second = run(MCDSL_NO_CACHE="1"), run(), run()
    assert not none and first[1]
    assert uncached == first[0] and first == second
