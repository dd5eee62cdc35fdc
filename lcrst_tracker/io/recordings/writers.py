"""Writers that receive each frame's result: the tracks CSV, the video and the saved target."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from ...core.errors import InputError
from ...drawing.annotate import draw_tracks
from ...pipeline.pipeline import Pipeline
from ...pipeline.results import FrameResult
from ...trackers.memory import Memory
from .outputs import AtomicOutput
from .table import TableWriter, escape_cell, format_stamp
from .video import VideoWriter

TRACK_COLUMNS = (
    "frame",
    "stamp",
    "id",
    "label",
    "tracker",
    "state",
    "score",
    "x",
    "y",
    "width",
    "height",
    "reason",
)
POSITION_COLUMNS = "range", "position_x", "position_y", "position_z"  # meters, in the optical frame


class ResultWriter(Protocol):
    def write_result(self, frame_number: int, result: FrameResult) -> None: ...

    def close(self) -> None: ...


WriterFactory = Callable[[Path], ResultWriter]


class TracksWriter(TableWriter):
    """Writes a row for each track in each frame. Readers use the header; columns may be added."""

    def __init__(self, path: str | Path, has_positions: bool = False) -> None:
        super().__init__(path, TRACK_COLUMNS + POSITION_COLUMNS if has_positions else TRACK_COLUMNS)
        self._has_positions = has_positions

    def write_result(self, frame_number: int, result: FrameResult) -> None:
        stamp = format_stamp(result.frame.stamp)
        rows = []
        for track in result.tracks:
            estimate = track.estimate
            names = map(escape_cell, (track.id, track.label, track.tracker, estimate.state.name))
            numbers = (f"{value:.3f}" for value in (estimate.score, *estimate.box))
            row = [frame_number, stamp, *names, *numbers, estimate.reason]
            if self._has_positions:
                row += _format_position(result, track.id)
            rows.append(row)
        self.write_rows(rows)


def _format_position(result: FrameResult, target_id: str) -> list[str]:
    target = result.localized_targets.get(target_id)
    if target is None:
        return [""] * len(POSITION_COLUMNS)
    optical_position = target.measurement.optical_position
    return [f"{value:.3f}" for value in (math.hypot(*optical_position), *optical_position)]


class AnnotatedVideoWriter:
    """Encodes each frame in a thread while the next is tracked. At 1080p, encoding takes longer."""

    def __init__(self, path: str | Path, frame_rate: float) -> None:
        self._video = VideoWriter(path, frame_rate)
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._pending_write: Future[None] | None = None

    def write_result(self, frame_number: int, result: FrameResult) -> None:
        canvas = draw_tracks(result.frame.image, result.tracks)
        self._wait_for_write()
        self._pending_write = self._executor.submit(self._video.write, canvas)

    def close(self) -> None:
        self._executor.shutdown()
        self._video.close()
        self._wait_for_write()

    def _wait_for_write(self) -> None:
        """Also raises the exception of that write."""
        if self._pending_write is not None:
            self._pending_write.result()


class SavedTargetWriter:
    """Saves the first target as it was in the last frame in which it was tracked.

    The target is exported in each such frame, because the pipeline discards a target that ends.
    """

    def __init__(self, path: Path, pipeline: Pipeline) -> None:
        self._path = path
        self._pipeline = pipeline
        self._instance_id: int | None = None
        self._memory: Memory | None = None

    def write_result(self, frame_number: int, result: FrameResult) -> None:
        if self._instance_id is None and result.tracks:
            self._instance_id = result.tracks[0].instance_id
        for track in result.tracks:
            is_saved_target = track.instance_id == self._instance_id
            if is_saved_target and (track.estimate.seen or self._memory is None):
                self._memory = self._pipeline.save_target(track.id)

    def close(self) -> None:
        if self._memory is None:
            raise InputError("the target ended before it could be saved")
        self._path.write_bytes(self._memory.to_bytes())


class _OpenOutput(NamedTuple):
    path: Path
    output: AtomicOutput
    writer: ResultWriter


class ResultWriterGroup:
    """A context manager that writes each result to several outputs, and replaces each atomically.

    The outputs are created on the first result. They are committed on a normal exit and on
    `KeyboardInterrupt`, each one if it closes without an error. Any other exception discards all.

    Args:
        factories: by destination, the function that creates its writer at a temporary path.
    """

    def __init__(self, factories: Mapping[Path, WriterFactory]) -> None:
        self._factories = factories
        self._open_outputs: list[_OpenOutput] = []
        self._temporary_outputs: list[AtomicOutput] = []

    def write_result(self, frame_number: int, result: FrameResult) -> None:
        if not self._open_outputs:
            self._create_outputs()
        for path, _, writer in self._open_outputs:
            with _name_output_in_errors(path):
                writer.write_result(frame_number, result)

    def __enter__(self) -> ResultWriterGroup:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        try:
            if exception_type in (None, KeyboardInterrupt):
                self._commit_outputs()
            else:
                for _, _, writer in self._open_outputs:
                    with suppress(InputError, OSError):  # would hide the original error
                        writer.close()
        finally:
            for output in self._temporary_outputs:
                output.clean_up()

    def _create_outputs(self) -> None:
        # A file inside another output, such as a bag's directory, is created after that output and
        # in its temporary directory, and is committed before it.
        write_paths: dict[Path, Path] = {}  # by resolved destination
        for path in sorted(self._factories, key=lambda path: len(path.resolve().parts)):
            temporary_parent = write_paths.get(path.resolve().parent)
            with _name_output_in_errors(path):
                output = AtomicOutput(temporary_parent / path.name if temporary_parent else path)
                self._temporary_outputs.append(output)
                writer = self._factories[path](output.write_path)
            self._open_outputs.append(_OpenOutput(path, output, writer))
            write_paths[path.resolve()] = output.write_path

    def _commit_outputs(self) -> None:
        error_messages = []
        for path, output, writer in reversed(self._open_outputs):
            try:
                with _name_output_in_errors(path):
                    writer.close()
                    output.commit()
            except InputError as error:
                error_messages.append(str(error))
            output.clean_up()
        if error_messages:
            raise InputError("\n".join(error_messages))


@contextmanager
def _name_output_in_errors(path: Path) -> Iterator[None]:
    """A write error names no file, or the temporary one."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"cannot write {path}: {error}") from None
