"""Evaluation of trackers against ground truth: sequences, the runner, metrics and the report."""
