"""What an installation gets: through plain pip, from the lock, and in the Docker image."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import setuptools
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]
PACKAGES = ("configs", "transforms", "pipeline", "trainer", "towerline")


@pytest.fixture
def metadata(monkeypatch):
    """What setup.py declares."""
    declared = {}
    monkeypatch.chdir(CHECKOUT)
    monkeypatch.setattr(setuptools, "setup", declared.update)
    runpy.run_path("setup.py")
    return declared


def test_the_image_gets_every_file_of_the_packages_and_no_data(metadata):
    _, everything, *exceptions = Path(".dockerignore").read_text().splitlines()
    assert everything == "*" and all(line.startswith("!") for line in exceptions)
    sent = {path for line in exceptions for path in Path().glob(line[1:])}
    folders = [Path(*package.split(".")) for package in metadata["packages"]]
    patterns = ["*.py", *metadata["package_data"][""]]
    installed = {path for folder in folders for each in patterns for path in folder.glob(each)}
    to_build = ["LICENSE", "README.md", "pyproject.toml", "requirements.lock", "setup.py"]
    assert sent == installed | set(map(Path, to_build))
    present = {p for name in PACKAGES for p in Path(name).rglob("[!.]*") if p.is_file()}
    assert {path for path in present if path.suffix != ".pyc"} == installed
    assert Path("towerline/report/page.html") in sent


def test_the_lock_meets_setup_py_and_names_no_index(metadata):
    lines = Path("requirements.lock").read_text().splitlines()
    locked = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    extras = [line for own in metadata["extras_require"].values() for line in own]
    for wanted in map(Requirement, metadata["install_requires"] + extras):
        assert locked[wanted.name] in wanted.specifier, wanted


@pytest.mark.install
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
def test_the_lock_resolves_with_every_extra_on_each_python(metadata, python):
    assert metadata["python_requires"] == ">=3.11,<3.14"
    command = [sys.executable, "-m", "uv", "pip", "compile", "setup.py", "requirements.lock"]
    command += [
        "--all-extras",
        "--python-platform=x86_64-manylinux_2_28",
        "--python-version",
        python,
    ]
    assert "nvidia-cudnn" in subprocess.check_output(command, text=True)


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
