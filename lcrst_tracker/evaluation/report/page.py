"""report.html: one page that needs no other file, no script and no network."""

from __future__ import annotations

import base64
import logging
import math
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ... import __version__
from ...drawing.annotate import Color
from .. import metrics
from ..jobs import JobFailure, ProgressCallback, run_jobs
from ..results import Evaluation, SequenceResult
from ..run_cache import describe_environment
from ..sequences import Sequence
from ..trace import Trace
from . import tables
from .charts import GRAY, Series, plot_series, plot_timelines
from .events import ReportEvent, compute_agreement, list_transitions, list_worst_frames
from .thumbnails import add_thumbnails

_PALETTE = ("#1f83d6", "#e8710a", "#12a377", "#cc5fa7", "#c9a800", "#8d6ce0", "#56b4e9", "#d23c3c")
# Tabulated by target if there is ground truth; otherwise all metrics are.
_TARGET_TABLE_METRICS = ("auc", "f", "on_other_object", "identity_switches", "update_ms")
_MAX_MARKED_FRAME_COUNT = 60  # with at most this many sparse labels, each gets a marker
_MAX_THUMBNAIL_COUNT = 200  # for one tracker's transitions on one target

_logger = logging.getLogger(__name__)

HexColors = Mapping[str, str]  # by label
TracesByLabel = dict[str, Trace]  # of one target


class _Plot(NamedTuple):
    title: str
    svg: bytes
    legend_values: dict[str, str]  # by label


class _TargetSection(NamedTuple):
    timelines_svg: bytes
    transitions: dict[str, list[ReportEvent]]  # by label
    worst_frames: list[ReportEvent]


class _SequenceJob(NamedTuple):
    sequence: Sequence
    traces_by_target: dict[str, TracesByLabel]
    colors: HexColors


def render_report(
    evaluation: Evaluation,
    sequences: list[Sequence],
    settings_by_label: Mapping[str, Mapping[str, Any]],
    job_count: int = 1,
) -> str:
    """Return the report's HTML.

    Args:
        sequences: in the order of `evaluation.sequence_results`. They are read again for the
            thumbnails, `job_count` at a time.
    """
    colors = dict(zip(evaluation.labels, cycle(_PALETTE)))
    columns = {column.key: column for column in tables.select_defined_columns(evaluation)}
    has_truth = "auc" in columns
    target_tables = [
        tables.make_target_table(evaluation, column)
        for key, column in columns.items()
        if key in _TARGET_TABLE_METRICS or not has_truth
    ]
    differing_settings = tables.find_differing_settings(settings_by_label)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["anchor"] = lambda name: name.encode(errors="replace").hex()
    return environment.get_template("report.html.jinja").render(
        version=__version__,
        environment=describe_environment(),
        evaluation=evaluation,
        colors=colors,
        columns=columns.values(),
        summary_table=tables.make_summary_table(evaluation),
        settings_table=tables.make_settings_table(settings_by_label),
        compares_settings=any(
            all(name in settings for settings in settings_by_label.values())
            for name in differing_settings
        ),
        plots=_make_plots(evaluation, colors, "update_ms" in columns) if has_truth else [],
        target_tables=[*target_tables, tables.make_frame_count_table(evaluation)],
        target_sections=_make_all_sections(evaluation, sequences, colors, job_count),
        max_thumbnail_count=_MAX_THUMBNAIL_COUNT,
    )


def _make_plots(evaluation: Evaluation, colors: HexColors, has_timing: bool) -> list[_Plot]:
    means = {label: evaluation.mean(label) for label in colors}

    def format_means(key: str, format_spec: str = ".3f") -> dict[str, str]:
        return {label: tables.format_metric(means[label][key], format_spec) for label in colors}

    def average_curves(x: np.ndarray, compute_curve: Callable[[Trace], np.ndarray]) -> list[Series]:
        series = []
        for label, color in colors.items():
            curves = np.array([compute_curve(trace) for trace in evaluation.get_traces(label)])
            mean_curve = np.array([metrics.compute_nanmean(values) for values in curves.T])
            series.append(Series(color, x, mean_curve))
        return series

    success_svg = plot_series(
        "IoU threshold",
        "fraction of frames above it",
        average_curves(metrics.IOU_THRESHOLDS, metrics.compute_success_curve),
    )
    precision_svg = plot_series(
        "center error in pixels",
        "fraction of frames within it",
        average_curves(metrics.DISTANCE_THRESHOLDS, metrics.compute_precision_curve),
    )
    plots = [
        _Plot("Success (AUC)", success_svg, format_means("auc")),
        _Plot("Precision (at 20 pixels)", precision_svg, format_means("precision_20px")),
    ]
    if has_timing:
        points = [
            Series(colors[label], np.array([mean["update_ms"]]), np.array([mean["auc"]]), "o")
            for label, mean in means.items()
        ]
        svg = plot_series("milliseconds per update", "success AUC", points, is_x_logarithmic=True)
        plots.append(_Plot("Accuracy against speed (ms)", svg, format_means("update_ms", ".2f")))
    return [*plots, _make_calibration_plot(evaluation, colors)]


def _make_calibration_plot(evaluation: Evaluation, colors: HexColors) -> _Plot:
    series, errors = [], {}
    for label, color in colors.items():
        calibration = metrics.compute_calibration(evaluation.get_traces(label))
        series.append(Series(color, calibration.mean_scores, calibration.match_fractions, "o-"))
        errors[label] = tables.format_metric(calibration.expected_error, ".3f")
    diagonal = Series(GRAY, np.arange(2), np.arange(2), ":")
    svg = plot_series("score", "fraction of boxes on the target", [*series, diagonal])
    return _Plot("Calibration (expected calibration error)", svg, errors)


def _make_all_sections(
    evaluation: Evaluation, sequences: list[Sequence], colors: HexColors, job_count: int
) -> dict[str, _TargetSection]:
    jobs = [
        _SequenceJob(sequence, _select_first_seed_traces(result), colors)
        for sequence, result in zip(sequences, evaluation.sequence_results, strict=True)
        if result.runs
    ]
    sections: dict[str, _TargetSection] = {}
    for job, output in zip(jobs, run_jobs(_make_sequence_sections, jobs, job_count), strict=True):
        if isinstance(output, JobFailure):
            _logger.warning("%s has no section in the report: %s", job.sequence.name, output.cause)
        else:
            sections |= output
    return sections


def _select_first_seed_traces(result: SequenceResult) -> dict[str, TracesByLabel]:
    traces_by_target: dict[str, TracesByLabel] = {}
    for target_name, runs in result.group_runs_by_target().items():
        for run in runs:
            traces_by_target.setdefault(target_name, {}).setdefault(run.label, run.trace)
    return traces_by_target


def _make_sequence_sections(
    job: _SequenceJob, add_progress: ProgressCallback
) -> dict[str, _TargetSection]:
    bgr_colors = {label: _convert_hex_to_bgr(color) for label, color in job.colors.items()}
    sections, illustrated_events = {}, []
    for target_name, traces in job.traces_by_target.items():
        transitions = {
            label: list_transitions(trace, bgr_colors[label]) for label, trace in traces.items()
        }
        worst_frames = list_worst_frames(traces, bgr_colors)
        timelines_svg = _plot_target_timelines(traces, job.colors)
        sections[target_name] = _TargetSection(timelines_svg, transitions, worst_frames)
        illustrated_events += worst_frames
        for events in transitions.values():
            illustrated_events += events[:_MAX_THUMBNAIL_COUNT]
    add_thumbnails(job.sequence, illustrated_events)
    return sections


def _plot_target_timelines(traces: TracesByLabel, colors: HexColors) -> bytes:
    first_trace = next(iter(traces.values()))
    is_labeled = first_trace.is_labeled
    timelines = {}
    if is_labeled.any():
        is_sparse = is_labeled.sum() <= _MAX_MARKED_FRAME_COUNT and not is_labeled.all()
        timelines["overlap"] = [
            Series(
                colors[label],
                trace.frame_numbers,
                np.where(trace.is_labeled, trace.ious, math.nan),
                "o-" if is_sparse else "-",
            )
            for label, trace in traces.items()
        ]
    if len(traces) > 1 and not is_labeled.all():
        timelines["agreement"] = [Series(GRAY, *compute_agreement(traces.values()))]
    timelines["score"] = [
        Series(colors[label], trace.frame_numbers, trace.scores) for label, trace in traces.items()
    ]
    return plot_timelines(timelines, _find_absence_intervals(first_trace))


def _find_absence_intervals(trace: Trace) -> list[tuple[int, int]]:
    """Return the first and last frame number of each run of absent frames among the labeled."""
    frame_numbers = trace.frame_numbers[trace.is_labeled]
    is_absent = trace.is_absent[trace.is_labeled]
    edges = np.flatnonzero(np.diff(is_absent, prepend=False, append=False))
    start_indices, end_indices = edges[::2], edges[1::2]
    return list(zip(frame_numbers[start_indices], frame_numbers[end_indices - 1], strict=True))


def _convert_hex_to_bgr(hex_color: str) -> Color:
    red, green, blue = bytes.fromhex(hex_color.removeprefix("#"))
    return blue, green, red
