"""An evaluation's tables as text cells, for the terminal and the report."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..results import Evaluation
from ..trace import Trace

TextTable = list[list[str]]  # rows of cells; the first row is the header


class MetricColumn(NamedTuple):
    key: str  # in `Metrics`
    title: str
    format_spec: str
    description: str


_METRIC_COLUMNS = (
    MetricColumn("auc", "AUC", ".3f", "area under the success plot"),
    MetricColumn(
        "precision_20px", "P@20", ".3f", "fraction of frames with the center within 20 pixels"
    ),
    MetricColumn("success", "success", ".3f", "fraction of frames with IoU above 0.5"),
    MetricColumn("overlap", "overlap", ".3f", "mean IoU"),
    MetricColumn("centre_error", "error px", ".1f", "mean distance between the centers"),
    MetricColumn(
        "precision", "precision", ".3f", "fraction of boxes in state TRACKING with IoU above 0.25"
    ),
    MetricColumn("recall", "recall", ".3f", "fraction of present frames that have such a box"),
    MetricColumn("f", "F", ".3f", "harmonic mean of precision and recall"),
    MetricColumn(
        "seen_while_absent",
        "seen while absent",
        ".0%",
        "fraction of absent frames in state TRACKING: the false positive rate",
    ),
    MetricColumn(
        "on_other_object",
        "on other",
        ".1%",
        "fraction of boxes in state TRACKING that are on another labeled object, not the target",
    ),
    MetricColumn(
        "identity_switches",
        "switches",
        ".2f",
        "number of times that the box in state TRACKING moves to another labeled object",
    ),
    MetricColumn("seen", "seen", ".0%", "fraction of all frames in state TRACKING"),
    MetricColumn("losses", "losses", ".1f", "number of transitions out of state TRACKING"),
    MetricColumn("update_ms", "ms", ".2f", "mean time of an update, excluding decoding"),
    MetricColumn("update_p99_ms", "p99 ms", ".2f", "99th percentile of that time"),
)
_FRAME_COUNT_TITLES = ("frames", "present", "absent")


def format_metric(value: float, format_spec: str) -> str:
    return "-" if math.isnan(value) else format(value, format_spec)


def select_defined_columns(evaluation: Evaluation) -> list[MetricColumn]:
    """Return the metrics that some tracker has. Without ground truth, accuracy is undefined."""
    means = [evaluation.mean(label) for label in evaluation.labels]
    return [
        column
        for column in _METRIC_COLUMNS
        if not all(math.isnan(mean[column.key]) for mean in means)
    ]


def make_summary_table(evaluation: Evaluation) -> TextTable:
    """Return a row for each tracker, with its frame counts and its mean metrics."""
    columns = select_defined_columns(evaluation)
    rows = [["tracker", "targets", *_FRAME_COUNT_TITLES, *(column.title for column in columns)]]
    for label in evaluation.labels:
        mean = evaluation.mean(label)
        traces = [runs[0].trace for runs in evaluation.get_runs(label).values()]
        frame_counts = np.sum([_count_frames(trace) for trace in traces], axis=0)
        metric_cells = [format_metric(mean[column.key], column.format_spec) for column in columns]
        rows.append([label, str(len(traces)), *map(str, frame_counts), *metric_cells])
    return rows


def make_target_table(evaluation: Evaluation, column: MetricColumn) -> TextTable:
    """Return one metric, with a row for each target and a column for each tracker."""
    metrics_by_tracker = [evaluation.compute_target_metrics(label) for label in evaluation.labels]
    target_names = dict.fromkeys(name for metrics in metrics_by_tracker for name in metrics)
    rows = [[column.title, *evaluation.labels]]
    for name in target_names:
        values = [
            metrics[name][column.key] if name in metrics else math.nan
            for metrics in metrics_by_tracker
        ]
        rows.append([name, *(format_metric(value, column.format_spec) for value in values)])
    return rows


def make_frame_count_table(evaluation: Evaluation) -> TextTable:
    """Return a row for each target, with its numbers of all, present and absent frames."""
    rows = [["", *_FRAME_COUNT_TITLES]]
    for result in evaluation.sequence_results:
        for name, runs in result.group_runs_by_target().items():
            rows.append([name, *map(str, _count_frames(runs[0].trace))])
    return rows


def make_settings_table(settings_by_label: Mapping[str, Mapping[str, Any]]) -> TextTable:
    """Return a row for each setting, beginning with those that differ between trackers."""
    all_settings = settings_by_label.values()
    names = dict.fromkeys(name for settings in all_settings for name in settings)
    differing_names = find_differing_settings(settings_by_label)
    rows = [["", *settings_by_label]]
    for name in sorted(names, key=lambda name: name not in differing_names):
        rows.append([name, *(str(settings.get(name, "")) for settings in all_settings)])
    return rows


def find_differing_settings(settings_by_label: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """Return the names of the settings for which two trackers have different values."""
    first_values: dict[str, Any] = {}
    return {
        name
        for settings in settings_by_label.values()
        for name, value in settings.items()
        if first_values.setdefault(name, value) != value
    }


def format_terminal_summary(evaluation: Evaluation) -> str:
    """Return the summary table, preceded by the first metric by target if there are several."""
    sections = []
    header, *target_rows = make_target_table(evaluation, select_defined_columns(evaluation)[0])
    if len(target_rows) > 1:
        sections.append(_align_columns([header, *target_rows]))
    sections.append(_align_columns(make_summary_table(evaluation)))
    results = evaluation.sequence_results
    cached_count = sum(result.is_cached for result in results)
    if cached_count:
        sections.append(f"Reused earlier runs on {cached_count} of {len(results)} sequences.")
    return "\n\n".join(sections)


def _count_frames(trace: Trace) -> tuple[int, int, int]:
    return len(trace.frame_numbers), trace.is_present.sum(), trace.is_absent.sum()


def _align_columns(rows: TextTable) -> str:
    name_width, *value_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *values in rows:
        cells = [value.rjust(width) for value, width in zip(values, value_widths, strict=True)]
        lines.append("  ".join([name.ljust(name_width), *cells]))
    return "\n".join(lines)
