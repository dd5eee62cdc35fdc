"""Fixtures that every test can use."""

import os
import signal
from pathlib import Path

import pytest

from lcrst_tracker.core.threads import use_one_thread

# A shell's background jobs ignore these signals, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for signal_number in (signal.SIGQUIT, signal.SIGHUP):
    signal.signal(signal_number, signal.SIG_DFL)
use_one_thread()  # the rounding of sums depends on the number of threads


@pytest.fixture(scope="session", autouse=True)
def _empty_weights_cache(tmp_path_factory):
    """The tracker that `auto` selects must not depend on the user's downloaded weights."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """The directory of real sequences and bags."""
    directory = os.environ.get("LCRST_DATA", "")
    if not (directory and Path(directory, "short").is_dir()):
        pytest.skip("set LCRST_DATA to the directory of real sequences and bags")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def released_directory(data):
    """The files that released versions stored, in one subdirectory per commit."""
    directory = data.parent / "released"
    if not directory.is_dir():
        pytest.skip("needs the directory `released` beside LCRST_DATA")
    return directory


@pytest.fixture(scope="session")
def reid_weights(data, tmp_path_factory):
    """A directory with the three networks of lcrst-reid."""
    directory = tmp_path_factory.mktemp("weights")
    for network_name in ("nanotrackv3", "yolox", "osnet"):
        for path in (data / "peers" / network_name).glob("*.onnx"):
            (directory / path.name).symlink_to(path)
    return str(directory)
