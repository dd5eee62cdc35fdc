"""The long-term tracker. Start at `tracker.py`, which shows the path of one frame."""
