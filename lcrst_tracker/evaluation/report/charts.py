"""The report's plots, as SVG that is legible on a light or a dark background."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

GRAY = "#8b949e"
_MAX_POINT_COUNT = 2000  # of one series
_TIMELINE_SPACING = 1.3  # vertical offset between timelines, each of which spans 0 to 1
_STYLE: Any = {
    "axes.edgecolor": GRAY,
    "axes.labelcolor": GRAY,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GRAY,
    "ytick.color": GRAY,
    "grid.color": GRAY,
    "grid.alpha": 0.25,
    "font.size": 9,
    "svg.fonttype": "none",
}


class Series(NamedTuple):
    color: str
    x: np.ndarray
    y: np.ndarray  # from 0 to 1; points with NaN are omitted
    style: str = "-"  # a Matplotlib format string


def plot_series(
    x_label: str, y_label: str, series: Sequence[Series], is_x_logarithmic: bool = False
) -> bytes:
    """Return the SVG of one plot. The first series is drawn on top."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(5, 3.4))
        axes = figure.add_axes((0.12, 0.14, 0.85, 0.83), xlabel=x_label, ylabel=y_label)
        axes.set(ylim=(-0.02, 1.02), xscale="log" if is_x_logarithmic else "linear")
        if is_x_logarithmic:
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(_format_minor_tick)
        _draw_series(axes, series)
        return _render_svg(figure)


def plot_timelines(
    series_by_title: Mapping[str, Sequence[Series]], shaded_intervals: Sequence[tuple[int, int]]
) -> bytes:
    """Return the SVG of stacked plots against the frame number.

    Args:
        series_by_title: the plots, from top to bottom.
        shaded_intervals: the first and last frame number of each.
    """
    with matplotlib.rc_context(_STYLE):
        figure, axes = _get_timeline_axes(tuple(series_by_title))
        for artist in [*axes.lines, *axes.collections]:
            artist.remove()
        frame_numbers = []
        for level, timeline in enumerate(reversed(list(series_by_title.values()))):
            offset = _TIMELINE_SPACING * level
            _draw_series(axes, [series._replace(y=series.y + offset) for series in timeline])
            frame_numbers += [series.x for series in timeline if len(series.x)]
        spans = [(first, last - first + 1) for first, last in shaded_intervals]
        axes.broken_barh(spans, (-1, 9), facecolor=GRAY, alpha=0.2)  # taller than the axes
        axes.set_xlim(min(x[0] for x in frame_numbers), max(x[-1] for x in frame_numbers) + 1)
        return _render_svg(figure)


@cache
def _get_timeline_axes(titles: tuple[str, ...]) -> tuple[Figure, Any]:
    """All timelines share one reused `Axes`, because creating it takes longer than drawing."""
    height = 0.5 + len(titles)  # inches
    figure = Figure(figsize=(11, height))
    axes = figure.add_axes((0.06, 0.45 / height, 0.93, 1 - 0.5 / height), xlabel="frame")
    offsets = _TIMELINE_SPACING * np.arange(len(titles))
    axes.set_yticks(np.add.outer(offsets, (0, 1)).ravel(), ["0", "1"] * len(titles))
    axes.set_ylim(-0.05, offsets[-1] + 1.05)
    for offset, title in zip(offsets, reversed(titles), strict=True):
        axes.text(
            -0.045,
            offset + 0.5,
            title,
            color=GRAY,
            transform=axes.get_yaxis_transform(),
            rotation=90,
            verticalalignment="center",
        )
    return figure, axes


def _format_minor_tick(value: float, position: float) -> str:
    """Label only 2 and 5 in each decade."""
    leading_digit = f"{value:e}"[0]
    return f"{value:g}" if leading_digit in ("2", "5") else ""


def _draw_series(axes: Any, series: Sequence[Series]) -> None:
    for color, x, y, style in reversed(series):
        is_finite = np.isfinite(y)
        x, y = _downsample_series(x[is_finite], y[is_finite])
        axes.plot(x, y, style, color=color, linewidth=1.4, markersize=8 if style == "o" else 4)


def _downsample_series(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the minimum and maximum of each interval, so that a short drop stays visible."""
    if len(x) <= _MAX_POINT_COUNT:
        return x, y
    start_indices = np.linspace(0, len(x), _MAX_POINT_COUNT // 2, endpoint=False, dtype=int)
    minima, maxima = np.minimum.reduceat(y, start_indices), np.maximum.reduceat(y, start_indices)
    return x[start_indices].repeat(2), np.column_stack([minima, maxima]).ravel()


def _render_svg(figure: Figure) -> bytes:
    figure.patch.set_visible(False)
    figure.axes[0].patch.set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
