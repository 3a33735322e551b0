import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("nvim"), reason="Neovim is not installed")
def test_a_session(tmp_path):
    (tmp_path / "model.ppl").write_text("scale~HalfNormal( 1 )\n𝜇~Normal(0,scael)\n", "utf-8")
    shutil.copy(Path(__file__).with_name("session.lua"), tmp_path)
    command = ["nvim", "--headless", "--clean", "-n", "model.ppl", "+luafile session.lua"]
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run(command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, timeout=300)
    assert json.loads((tmp_path / "seen.json").read_text("utf-8")) == {
        "ok": True,
        "marked": "scael",
        "lines": ["σ ~ HalfNormal(1)", "𝜇 ~ Normal(0, σ)"],
    }
