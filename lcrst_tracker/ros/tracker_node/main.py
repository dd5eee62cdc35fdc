"""The entry point of the `tracker_node` executable."""

import gc
import os
import sys
from typing import Any, NoReturn

from ..runtime import run_node

_GIL_SWITCH_INTERVAL = 0.001  # seconds; short, so that a busy tracker delays services little


def main() -> NoReturn:
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL)
    exit_status = run_node(_create_node)
    sys.stderr.flush()
    os._exit(exit_status)  # does not wait for a slow tracker to finish its frame


def _create_node() -> Any:
    # Imported only after `run_node` has limited the libraries' threads and installed its handlers.
    from .node import TrackerNode

    node = TrackerNode()
    gc.freeze()  # excludes the imported modules from every later full collection
    return node
