"""The example controller for a differential-drive base."""
