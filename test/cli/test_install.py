"""Installation with pip. It downloads the dependencies, so it runs only on request."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sample_data import format_roi, render_scene, write_bag, write_sequence

pytestmark = pytest.mark.skipif(
    not os.environ.get("LCRST_INSTALL_CHECK"),
    reason="set LCRST_INSTALL_CHECK=1 to install with pip",
)


def run_command(*arguments):
    """Run without PYTHONPATH, so that the checkout cannot be imported."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([str(argument) for argument in arguments], check=True, env=env, timeout=600)


def test_wheel_and_git_url_install_working_commands(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    run_command("git", "clone", "--quiet", pytestconfig.rootpath, "clone")
    # This builds the wheel from the sdist, and so checks both.
    run_command(sys.executable, "-m", "build", "--outdir", "dist", "clone")
    run_command(sys.executable, "-m", "venv", "venv")
    images, true_boxes = render_scene()
    roi = format_roi(true_boxes[0][0])
    write_sequence(Path("walk"))
    write_bag(Path("bag"), images)
    requirements = {
        "wheel": next(Path("dist").glob("*.whl")),
        "git": f"git+{(tmp_path / 'clone').as_uri()}",
    }
    for name, requirement in requirements.items():
        run_command("venv/bin/pip", "install", "--quiet", "--no-compile", requirement)
        run_command("venv/bin/lcrst", "track", "bag", "--roi", roi, "--out", f"{name}.csv")
        eval_options = "--tracker", "lcrst,psc,csrt", "--results", f"{name}.csv", "--out", name
        run_command("venv/bin/lcrst", "eval", "walk", *eval_options)
        trackers = json.loads(Path(name, "results.json").read_text())["trackers"]
        assert [tracker["mean"]["recall"] for tracker in trackers.values()] == [1] * 4
        run_command("venv/bin/pip", "uninstall", "--quiet", "--yes", "lcrst_tracker")
        assert not Path("venv/bin/lcrst").exists()
