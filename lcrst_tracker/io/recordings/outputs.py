"""Output paths: the checks before writing, and atomic replacement of what is already there."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core.errors import InputError

_STAGING_PREFIX = ".lcrst-"
_BAG_STORAGE_SUFFIXES = (".mcap", ".db3")
_MAX_SYMLINK_DEPTH = 40  # as in Linux


def prepare_output_path(
    path: str | Path,
    overwrite: bool,
    input_paths: Iterable[Path] = (),
    overwrite_option: str = "--overwrite",
) -> Path:
    """Check that an output may be written to `path`, create its parent directory, and return it.

    Args:
        overwrite: whether an existing file or directory may be replaced.
        input_paths: files that must never be replaced, and neither may their directories.
        overwrite_option: the option that the error message recommends.
    """
    path = Path(path).expanduser()
    if path.is_file() or path.is_dir():  # a pipe or a terminal has no content to lose
        real_path = path.resolve()
        for input_path in map(Path.resolve, input_paths):
            if real_path == input_path or real_path in input_path.parents:
                raise InputError(f"{path} is an input, so it cannot also be an output")
        if not overwrite:
            raise InputError(f"{path} exists; choose another name, or pass {overwrite_option}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def check_replaceable_bag(path: Path) -> None:
    """Raise `InputError` if `path` exists and is not a directory with only a bag's files."""
    if not path.exists():
        return
    is_bag_directory = path.is_dir() and all(
        file.name == "metadata.yaml" or file.suffix in _BAG_STORAGE_SUFFIXES
        for file in path.iterdir()
    )
    if not is_bag_directory:
        raise InputError(f"{path} is not a bag, so it is not replaced by one")


def is_special_file(path: Path) -> bool:
    """Return whether `path` is a device, a FIFO, or the name of an open file descriptor.

    /dev/stdout counts even if it is redirected to a regular file, which the shell keeps open.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):
        return True
    for _ in range(_MAX_SYMLINK_DEPTH):
        directory = Path(os.path.realpath(path.parent))
        if directory.name == "fd" and directory.parts[1] in ("proc", "dev"):
            return True
        if not path.is_symlink():
            break
        path = directory / path.readlink()
    return False


@contextmanager
def replace_atomically(path: str | Path) -> Iterator[Path]:
    """Yield the path at which to create the file or directory that is to replace `path`.

    The replacement happens on a normal exit. On any exception, `path` keeps its content and the
    temporary output is removed. See `AtomicOutput`.
    """
    output = AtomicOutput(path)
    try:
        yield output.write_path
        output.commit()
    finally:
        output.clean_up()


class AtomicOutput:
    """A file or directory that is written beside its destination and then renamed over it.

    Create it at `write_path`, call `commit` if it is complete, and always call `clean_up`.

    `write_path` is in a hidden directory and has the destination's name, because a video's suffix
    selects its container and a bag names its files after its directory. A symlink is followed, and
    permissions are preserved. For a special file, or a file in a directory that is not writable,
    `write_path` is the destination itself.
    """

    def __init__(self, path: str | Path) -> None:
        self.write_path = Path(path)
        self._real_path = Path(os.path.realpath(path))
        self._staging_directory: Path | None = None
        if is_special_file(self.write_path):
            return
        if self._real_path.exists() and not os.access(self._real_path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        try:
            directory = tempfile.mkdtemp(prefix=_STAGING_PREFIX, dir=self._real_path.parent)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EROFS) and self._real_path.is_file():
                return
            raise OSError(error.errno, error.strerror, str(path)) from None
        self._staging_directory = Path(directory)
        self.write_path = self._staging_directory / Path(os.path.abspath(path)).name

    def commit(self) -> None:
        """Move the output to its destination. It must be closed."""
        if self._staging_directory is None:
            return
        _flush_to_disk(self.write_path)
        if self._real_path.exists():
            shutil.copymode(self._real_path, self.write_path)
        if self.write_path.is_dir() and self._real_path.is_dir():
            self._replace_directory()
        else:
            self._replace_file()

    def clean_up(self) -> None:
        """Remove everything temporary, including an output that was not committed."""
        if self._staging_directory is not None:
            shutil.rmtree(self._staging_directory, ignore_errors=True)

    def _replace_file(self) -> None:
        try:
            os.replace(self.write_path, self._real_path)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            # The destination is a mount point, such as a single file mounted into a container.
            shutil.copyfile(self.write_path, self._real_path)

    def _replace_directory(self) -> None:
        """A rename cannot replace a non-empty directory, so the old one is moved aside first."""
        backup_path = Path(tempfile.mkdtemp(dir=self._staging_directory), "previous")
        try:
            os.replace(self._real_path, backup_path)
            os.replace(self.write_path, self._real_path)
        finally:
            if backup_path.exists() and not self._real_path.exists():
                os.replace(backup_path, self._real_path)


def _flush_to_disk(path: Path) -> None:
    """Network file systems report a full disk only now, and a rename may reach the disk first."""
    for file_path in path.rglob("*") if path.is_dir() else [path]:
        if file_path.is_file():
            with file_path.open("rb") as file:
                os.fsync(file.fileno())
