"""Installed outside the checkout, from a wheel and from a git URL."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.terminal import Terminal

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_the_demo_and_the_kubectl_plugin_run(tmp_path, monkeypatch, how):
    """The dependencies are this environment's: only ktop itself is built and installed."""

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    source, pip = tmp_path / "source", (sys.executable, "-m", "pip")
    shutil.copytree(ROOT / "ktop", source / "ktop", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if how == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", source)
        [package] = tmp_path.glob("*.whl")
    else:
        if not shutil.which("git"):
            pytest.skip("git is not on PATH")
        for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            run("git", "-C", source, *command.split())
        package = f"git+{source.as_uri()}"
    run(*pip, "install", "--no-deps", "--no-build-isolation", "--target", "installed", package)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    monkeypatch.chdir(tmp_path)
    assert run(sys.executable, "-c", "import ktop; print(ktop.__file__)").startswith(str(tmp_path / "installed"))
    assert "OUTLOOK" in run("installed/bin/kubectl-ktop", "status", "--demo")
    with Terminal("installed/bin/ktop", "--demo") as terminal:
        terminal.expect("OUTLOOK")
