"""The committed package, installed with plain pip and run away from the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_from_a_plain_install(source, tmp_path):
    def run(*words):
        return subprocess.check_output(words, cwd=tmp_path, text=True)

    pip, towerline = (tmp_path / "venv" / "bin" / name for name in ("pip", "towerline"))
    run(sys.executable, "-m", "venv", "venv")
    target = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", target)
        (target,) = tmp_path.glob("towerline-*.whl")
    run(pip, "install", target)
    run(towerline, "simulate", "shop", "--events", "3000", "--users", "100", "--items", "200")
    run(towerline, "run", "shop/config.yaml", "--set", "train.epochs=1")
    listed = run(towerline, "recommend", "shop/config.yaml", "--user", "u1", "--json")
    assert len(json.loads(listed)) == 10
    assert "Recall" in (tmp_path / "shop/run/report/index.html").read_text()
