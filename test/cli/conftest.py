"""Fixtures that run the `lcrst` command."""

import sys

import pytest
from sample_data import write_sequence

from lcrst_tracker.cli.main import main


@pytest.fixture
def run_lcrst(tmp_path, monkeypatch, capsys):
    """A function that runs `lcrst` in this process, and returns its stdout and stderr.

    The working directory contains the image sequence "a walk".
    """
    monkeypatch.chdir(tmp_path)
    write_sequence(tmp_path / "a walk")

    def run_command(*arguments, expected_status=0):
        status = main([str(argument) for argument in arguments])
        output = "".join(capsys.readouterr())
        assert status == expected_status, output
        return output

    return run_command


@pytest.fixture
def lcrst_command(pytestconfig, monkeypatch):
    """The command line that starts `lcrst` in a subprocess."""
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=":")
    return [sys.executable, "-m", "lcrst_tracker"]
