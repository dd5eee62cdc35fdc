"""Runs the `lcrst` command as `python -m lcrst_tracker`."""

import sys

from .cli.main import main

if __name__ == "__main__":
    sys.exit(main())
