"""Drag boxes on every Nth frame of a recording, to create ground truth for `lcrst eval`."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from . import options

if TYPE_CHECKING:
    from ..drawing.selection import FrameLabel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_source_argument(parser)
    parser.add_argument(
        "--out", required=True, metavar="CSV", help="the ground-truth file to write"
    )
    parser.add_argument("--every", type=int, default=30, metavar="N", help="frames (default: 30)")
    parser.add_argument(
        "--id", action="append", metavar="NAME", help="a target to label; repeatable (default: 1)"
    )
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--append", action="store_true", help="add the labels that the file lacks")
    group.add_argument("--overwrite", action="store_true", help="replace an existing file")


def run(args: argparse.Namespace) -> int:
    from ..drawing.selection import label_frames
    from ..evaluation.ground_truth.writer import prepare_for_append
    from ..io.recordings.outputs import prepare_output_path

    if args.every < 1:
        raise InputError(f"--every must be 1 or more, not {args.every}")
    source = options.open_source_argument(args)
    path = prepare_output_path(
        args.out, args.overwrite or args.append, source.files, "--append or --overwrite"
    )
    append = args.append and path.exists()
    existing_labels = prepare_for_append(path) if append else set()
    existing_ids = sorted({target_id for _, target_id in existing_labels})
    target_ids = list(dict.fromkeys(args.id or existing_ids or ["1"]))
    frames = itertools.islice(source.iter_frames(), 0, None, args.every)
    with contextlib.closing(label_frames(frames, target_ids, existing_labels)) as labels:
        first_label = next(labels, None)
        if first_label is None:
            raise InputError("nothing was labeled")
        write_labels(path, itertools.chain([first_label], labels), append)
    print(f"Wrote {path}")
    return 0


def write_labels(path: Path, labels: Iterable[FrameLabel], append: bool) -> None:
    """Replace the file atomically after each label, so that no crash or full disk loses any.

    With `append`, the rows that the file already has are kept.
    """
    from ..evaluation.ground_truth.writer import GroundTruthWriter
    from ..io.recordings.outputs import is_special_file, replace_atomically

    if is_special_file(path):
        with GroundTruthWriter(path, append) as writer:
            for label in labels:
                writer.write_box(*label)
        return
    for label in labels:
        with replace_atomically(path) as temporary_path:
            if append and temporary_path != path:
                shutil.copyfile(path, temporary_path)
            with GroundTruthWriter(temporary_path, append) as writer:
                writer.write_box(*label)
        append = True
