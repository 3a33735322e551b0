"""A wheel holds what pyproject.toml lists, and an editable install would hide an omission."""

import subprocess
import sys
import tomllib
from pathlib import Path

import ppl

ROOT = Path(__file__).parents[2]
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]


def test_every_package_and_its_files_are_listed():
    folders = {
        ".".join(path.parent.relative_to(ROOT).parts): path.parent
        for path in ROOT.glob("ppl/**/*.py")
    }
    folders |= {name: ROOT / folder for name, folder in SETUP["package-dir"].items()}
    assert sorted(SETUP["packages"]) == sorted(folders)
    for name, folder in folders.items():
        patterns = ["*.py", *SETUP["package-data"].get(name, [])]
        shipped = {path for pattern in patterns for path in folder.glob(pattern)}
        assert {path for path in folder.glob("[!.]*") if path.is_file()} == shipped


def test_every_public_name_exists():
    assert all(getattr(ppl, name) for name in ppl.__all__)


def test_nothing_slow_is_imported_before_the_command_can_catch_an_interrupt():
    program = "import sys; old = set(sys.modules); import ppl.cli; print(*set(sys.modules) - old)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert set(done.stdout.split()) - {"gc"} == {"ppl", "ppl.version", "ppl.cli"}
