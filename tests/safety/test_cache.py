"""Whatever state the cache is in, it gives the right bytes, and it builds each entry once."""

import os
import stat
import subprocess
import sys
import tempfile

import pytest

from ppl import cache
from ppl.cache import cached


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PPLC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / "cache"


def never():
    pytest.fail("it was built again")


BUILDER = """
import os, sys, time
from ppl.cache import cached

def build():
    print("built", flush=True)
    sys.stdin.read() if "hang" in sys.argv else time.sleep(0.5)
    return b"code"

print(cached("runtime-slow", [], build).decode())
"""


def builder(*arguments):
    command = [sys.executable, "-c", BUILDER, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_ten_processes_build_an_entry_once(folder):
    said = [run.communicate(timeout=120)[0] for run in [builder() for _ in range(10)]]
    assert sorted(said) == ["built\ncode\n"] + ["code\n"] * 9
    assert len(os.listdir(folder)) == 1


def test_a_builder_that_hangs_or_is_killed_holds_nobody_up(monkeypatch):
    with builder("hang") as first:
        assert first.stdout.readline() == "built\n"
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(cache, "_PATIENCE_SECONDS", 0.1)
            cached("runtime-slow", [], lambda: 1 / 0)
        first.kill()
    assert cached("runtime-slow", [], lambda: b"mine") == b"mine"


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "another's"])
def test_a_damaged_entry_is_built_again(folder, damage):
    cached("model", ["other"], lambda: b"wrong")
    (other,) = folder.iterdir()
    cached("model", ["key"], lambda: b"right")
    (entry,) = set(folder.iterdir()) - {other}
    whole = entry.read_bytes()
    damaged = {"empty": b"", "cut": whole[:-1], "flipped": whole[:-1] + b"T"}
    entry.write_bytes(damaged.get(damage, other.read_bytes()))
    assert cached("model", ["key"], lambda: b"right") == b"right"
    assert cached("model", ["key"], never) == b"right"


@pytest.mark.parametrize("fault", ["shared", "a file", "read-only"])
def test_a_folder_that_cannot_be_used_has_a_stand_in(folder, fault, monkeypatch):
    cached("model", ["old"], lambda: b"old")
    if fault == "shared":
        folder.chmod(0o777)
    elif fault == "a file":
        monkeypatch.setenv("PPLC_CACHE", str(next(folder.iterdir())))
    else:  # Permissions would not bind a test that runs as root.
        monkeypatch.setattr(os, "access", lambda path, _: path != folder)
    trusted = b"old" if fault == "read-only" else b"afresh"
    assert cached("model", ["old"], lambda: b"afresh") == trusted
    assert cached("model", ["new"], lambda: b"new") == cached("model", ["new"], never)
    assert len(os.listdir(folder)) == 1


def test_another_users_folders_are_not_read(monkeypatch):
    cached("model", [], lambda: b"theirs")
    other = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    assert cached("model", [], lambda: b"mine") == b"mine"


def test_a_models_entries_are_private(folder):
    folder.mkdir(0o755)
    cached("tree", [], lambda: b"secret")
    assert [stat.S_IMODE(entry.stat().st_mode) for entry in folder.iterdir()] == [0o600]


def test_the_cache_is_bounded_and_keeps_what_is_dear(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 500_000)
    cached("runtime-nuts", [], lambda: b"slow to build")
    cached("model", ["used"], lambda: b"often")
    (folder / "notes.txt").write_text("the user's")
    for number in range(200):
        cached("model", [str(number)], lambda: bytes(20_000))
        cached("model", ["used"], never)
    assert sum(entry.stat().st_size for entry in folder.iterdir()) <= 500_000
    assert cached("runtime-nuts", [], never) == b"slow to build"
    assert (folder / "notes.txt").exists()
