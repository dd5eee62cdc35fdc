"""The project's data directory: its sets of videos, and the held-out set."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lcrst_tracker.evaluation.sequences import Sequence, find_sequences

SET_NAMES = ("short", "long", "varied", "crowds")


class Person(NamedTuple):
    """A target that `people.txt` lists."""

    sequence: Sequence  # with only this target, named as by `split_by_target`
    is_near: bool  # the median height is at least a fifth of the image's
    is_held_out: bool  # `check.txt` lists the video

    @property
    def video_name(self) -> str:
        return get_video_name(self.sequence.name)


def find_videos(
    data_directory: Path, set_names: Iterable[str] = SET_NAMES, held_out: bool = False
) -> list[Sequence]:
    """Return the sequences of these sets, each named SET/NAME.

    Args:
        held_out: if true, return only those that `check.txt` lists; otherwise only the others.
    """
    held_out_names = set((data_directory / "check.txt").read_text().split())
    sequences = [
        replace(sequence, name=f"{set_name}/{sequence.name}")
        for set_name in set_names
        for sequence in find_sequences([data_directory / set_name])
    ]
    return [sequence for sequence in sequences if (sequence.name in held_out_names) == held_out]


def split_by_target(sequences: Iterable[Sequence]) -> list[Sequence]:
    """Return a sequence named NAME:NUMBER for each non-empty ground-truth file.

    Each target is then tracked alone, without the benefit of knowing the other targets' boxes.
    """
    return [
        replace(sequence, name=f"{sequence.name}:{number}", truth_files=(truth_file,))
        for sequence in sequences
        for number, truth_file in enumerate(sequence.truth_files, 1)
        if truth_file.stat().st_size
    ]


def find_people(data_directory: Path) -> list[Person]:
    """Return the targets of `people.txt`, whose rows are a ground-truth file and near or far."""
    rows = [line.split() for line in (data_directory / "people.txt").read_text().splitlines()]
    distances = {(data_directory / row[0]).resolve(): row[1] for row in rows if row}
    set_names = sorted({Path(row[0]).parts[0] for row in rows if row})
    return [
        Person(sequence, distance == "near", held_out)
        for held_out in (False, True)
        for sequence in split_by_target(find_videos(data_directory, set_names, held_out))
        if (distance := distances.get(sequence.truth_files[0].resolve()))
    ]


def measure_frame_rate(sequence: Sequence) -> float:
    """Return the frames per second, from the first two stamps."""
    first, second = islice(sequence.open_source(), 2)
    return 1 / (second.seconds - first.seconds)


def get_video_name(name: str) -> str:
    """Return the name of a sequence or target without the suffix that `split_by_target` adds."""
    return name.split(":")[0]
