"""The traces of an evaluation, and their metrics by target and by tracker."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from .metrics import Metrics, average_metrics, compute_metrics
from .trace import Trace


@dataclass(frozen=True)
class Run:
    """One tracker, with one seed, on one target."""

    sequence_name: str
    target_id: str
    label: str  # of the tracker, variant or saved result
    seed: int
    trace: Trace

    @cached_property
    def metrics(self) -> Metrics:
        return compute_metrics(self.trace)


@dataclass
class SequenceResult:
    """All runs on one sequence."""

    sequence_name: str
    runs: list[Run] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: str = ""  # why the sequence could not be evaluated; empty if it was
    pixel_origin: float = 0.0  # the coordinate of the first pixel in its ground-truth file
    is_cached: bool = False  # every run was loaded from the run cache

    def add_warning(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def group_runs_by_target(self) -> dict[str, list[Run]]:
        """Return the runs by target name: the sequence's name, plus the id if there are several."""
        has_several_targets = len({run.target_id for run in self.runs}) > 1
        runs_by_target: dict[str, list[Run]] = {}
        for run in self.runs:
            suffix = f"-{run.target_id}" if has_several_targets else ""
            runs_by_target.setdefault(self.sequence_name + suffix, []).append(run)
        return runs_by_target


@dataclass
class Evaluation:
    """The result of `evaluate`. A label identifies a tracker, a variant or a saved result."""

    sequence_results: list[SequenceResult]

    @property
    def labels(self) -> list[str]:
        runs = (run for result in self.sequence_results for run in result.runs)
        return list(dict.fromkeys(run.label for run in runs))

    @property
    def failures(self) -> dict[str, str]:
        """The cause of each failure, by sequence name."""
        return {
            result.sequence_name: result.failure
            for result in self.sequence_results
            if result.failure
        }

    def get_runs(self, label: str) -> dict[str, list[Run]]:
        """Return one run for each seed, by target name."""
        runs_by_target = {}
        for result in self.sequence_results:
            for target_name, runs in result.group_runs_by_target().items():
                matching_runs = [run for run in runs if run.label == label]
                if matching_runs:
                    runs_by_target[target_name] = matching_runs
        return runs_by_target

    def get_traces(self, label: str) -> list[Trace]:
        """Return the traces of all targets and seeds."""
        return [run.trace for runs in self.get_runs(label).values() for run in runs]

    def compute_target_metrics(self, label: str) -> dict[str, Metrics]:
        """Return the metrics averaged over seeds, by target name."""
        return {
            target_name: average_metrics([run.metrics for run in runs])
            for target_name, runs in self.get_runs(label).items()
        }

    def mean(self, label: str) -> Metrics:
        """Return the metrics averaged over targets, each with equal weight whatever its length."""
        return average_metrics(list(self.compute_target_metrics(label).values()))
