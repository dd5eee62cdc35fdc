"""Installs the networks in the user's cache. Only `lcrst weights` uses this module."""

import hashlib
import http.client
import logging
import os
import shutil
import stat
import tempfile
import urllib.error
import urllib.request
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from ..core.errors import InputError
from .output_checks import check_nanotrack_output, check_osnet_output, check_yolox_output
from .runtime import resolve_runtime
from .weights import NANOTRACK_CACHE_NAME, get_cache_directory

_logger = logging.getLogger(__name__)


class WeightFile(NamedTuple):
    name: str
    byte_count: int
    sha256: str


class Export(NamedTuple):
    """One published conversion of a network to ONNX."""

    base_url: str
    files: tuple[WeightFile, ...]


class Network(NamedTuple):
    name: str
    credit: str
    cache_name: str  # of its subdirectory of the cache
    exports: tuple[Export, ...]  # in order of preference
    check_output: Callable[[Sequence[Path], str], None]


NETWORKS = (
    Network(
        "NanoTrack v3",
        "by Honglin Chu (HonglinChu/SiamTrackers), under the Apache-2.0 licence",
        NANOTRACK_CACHE_NAME,
        (
            Export(
                "https://raw.githubusercontent.com/HonglinChu/SiamTrackers/"
                "4dbbbbc99d4e1f06d4b0a89cadb59d883553b1b4/NanoTrack/models/nanotrackv3",
                (
                    WeightFile(
                        "nanotrack_backbone.onnx",
                        1431635,
                        "50be1320abf9384fd3479ea829f95e244cf3f3838190c5ab60c750fb8c1ce828",
                    ),
                    WeightFile(
                        "nanotrack_head.onnx",
                        1183740,
                        "75357903be3f4817c965af16cb5a11fd32b1467f597a408405a98635ac63f61d",
                    ),
                ),
            ),
        ),
        check_nanotrack_output,
    ),
    Network(
        "YOLOX-Nano",
        "by Megvii (Megvii-BaseDetection/YOLOX), under the Apache-2.0 licence",
        "yolox",
        (
            Export(
                "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0",
                (
                    WeightFile(
                        "yolox_nano.onnx",
                        3659407,
                        "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
                    ),
                ),
            ),
        ),
        check_yolox_output,
    ),
    Network(
        "OSNet x0.25",
        "by Kaiyang Zhou, under the MIT licence. It was trained on MSMT17, whose own terms are "
        "reported to be for research",
        "osnet",
        (
            Export(
                "https://huggingface.co/kornia/osnet/resolve/main",
                (
                    WeightFile(
                        "osnet_x0_25_msmt17.onnx",
                        907169,
                        "e78604f4ccda49b8f41cd0f8f7303800ce75d2361895ebb0729513c1bf53d277",
                    ),
                ),
            ),
            Export(
                "https://raw.githubusercontent.com/jacksonreedla/followme/"
                "a28972dc1d78d49b2113bb49f687d366131a2ce0/models",
                (
                    WeightFile(
                        "osnet_x0_25_msmt17.onnx",
                        891543,
                        "4b60719a691adae911529daea20c1f11e818c7f1b325aface62bbcd92f0685c5",
                    ),
                ),
            ),
        ),
        check_osnet_output,
    ),
)
MAX_DIRECTORY_ENTRY_COUNT = 500_000
_SOCKET_TIMEOUT = 30  # seconds without receiving data
_BLOCK_BYTES = 1 << 16
# Object stores answer 403 for a missing file if the client may not list the bucket.
_MISSING_FILE_STATUSES = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.GONE)


class MissingWeightsError(InputError):
    """A source has none of the requested files."""


class VerifiedFile(NamedTuple):
    """The content of a file that has the expected checksum."""

    location: str  # a URL or a path
    content: bytes


class HttpSource:
    """A mirror that has the files under their own names, or else each export's own host."""

    def __init__(self, mirror_url: str = "") -> None:
        self._mirror_url = mirror_url
        self._content_by_url: dict[str, bytes] = {}  # on a mirror, two exports share one URL

    def read_file(self, export: Export, file: WeightFile) -> VerifiedFile:
        """Raises `MissingWeightsError` if the file is absent, and `InputError` if it is invalid."""
        url = f"{(self._mirror_url or export.base_url).rstrip('/')}/{file.name}"
        accepted_files = [other for other in _list_weight_files() if other.name == file.name]
        if url not in self._content_by_url:
            max_byte_count = max(other.byte_count for other in accepted_files)
            self._content_by_url[url] = _download_file(url, max_byte_count)
        content = self._content_by_url[url]
        sha256 = _compute_sha256(content)
        if sha256 == file.sha256:
            return VerifiedFile(url, content)
        if any(sha256 == other.sha256 for other in accepted_files):
            raise MissingWeightsError(f"{url} is another export than the one with {file.sha256}")
        expected = ", or ".join(
            f"{other.byte_count} bytes with {other.sha256}" for other in accepted_files
        )
        raise InputError(
            f"{url} is truncated, or is another file: received {len(content)} bytes with SHA-256 "
            f"{sha256}, but expected {expected}"
        )


class DirectorySource:
    """The files anywhere under a directory, identified by size and checksum."""

    def __init__(self, directory: Path) -> None:
        """Search the tree. Raises OSError if `directory` itself cannot be listed."""
        self._directory = directory
        self._files_by_sha256: dict[str, VerifiedFile] = {}
        remaining_files = _list_weight_files()
        for path, byte_count in _iter_regular_files(directory):
            if all(file.byte_count != byte_count for file in remaining_files):
                continue
            try:
                content = Path(path).read_bytes()
            except OSError as error:
                _logger.warning("cannot read %s: %s", path, error.strerror)
                continue
            sha256 = _compute_sha256(content)
            if any(file.sha256 == sha256 for file in remaining_files):
                self._files_by_sha256[sha256] = VerifiedFile(path, content)
                remaining_files = [file for file in remaining_files if file.sha256 != sha256]

    def is_empty(self) -> bool:
        """Return whether no file of any network was found."""
        return not self._files_by_sha256

    def read_file(self, export: Export, file: WeightFile) -> VerifiedFile:
        """Raises `MissingWeightsError` if the file was not found."""
        if file.sha256 not in self._files_by_sha256:
            raise MissingWeightsError(
                f"no file under {self._directory} has the checksum of {file.name}"
            )
        return self._files_by_sha256[file.sha256]


Source = HttpSource | DirectorySource


def open_source(location: str) -> Source:
    """Return the source for a directory or a mirror's URL; for "", the exports' own hosts."""
    if not location or location.startswith(("http://", "https://")):
        return HttpSource(location)
    source = DirectorySource(Path(os.path.expanduser(location)))
    if source.is_empty():
        names = ", ".join(dict.fromkeys(file.name for file in _list_weight_files()))
        raise InputError(f"no file under {location} has the checksum of any of {names}")
    return source


def is_network_installed(network: Network) -> bool:
    """Return whether the cache has all files of one export, with the expected checksums."""
    directory = get_cache_directory(network.cache_name)
    return any(
        all(_has_checksum(directory / file.name, file.sha256) for file in export.files)
        for export in network.exports
    )


def install_network(network: Network, source: Source) -> list[str]:
    """Install the first export that has the right checksums and output, or change nothing.

    Returns:
        The URL or path from which each file was read.

    Raises:
        MissingWeightsError: if `source` has no file of any export.
        InputError: if no export is complete and valid.
        OSError: if the cache cannot be written.
    """
    errors: list[InputError] = []
    for export in network.exports:
        try:
            files = _read_export(export, source)
            _install_files(network, files)
        except InputError as error:
            errors.append(error)
            continue
        for earlier_error in errors:
            if not isinstance(earlier_error, MissingWeightsError):
                _logger.warning(
                    "%s: rejected the preferred export: %s", network.name, earlier_error
                )
        return [file.location for file in files.values()]
    is_missing = all(isinstance(error, MissingWeightsError) for error in errors)
    error_class = MissingWeightsError if is_missing else InputError
    raise error_class("; ".join(dict.fromkeys(str(error) for error in errors)))


def _read_export(export: Export, source: Source) -> dict[str, VerifiedFile]:
    """Return the files by name. Raises `MissingWeightsError` only if all of them are absent."""
    files, missing_messages = {}, []
    for file in export.files:
        try:
            files[file.name] = source.read_file(export, file)
        except MissingWeightsError as error:
            missing_messages.append(str(error))
    if missing_messages:
        error_class = InputError if files else MissingWeightsError
        raise error_class(missing_messages[0])
    return files


def _install_files(network: Network, files: dict[str, VerifiedFile]) -> None:
    cache_directory = get_cache_directory(network.cache_name)
    cache_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, cache_directory.name)
        staging_directory.mkdir()
        for name, file in files.items():
            (staging_directory / name).write_bytes(file.content)
        try:
            # The cache serves every value of the `runtime` setting.
            for runtime in sorted({"opencv", resolve_runtime("auto")}):
                network.check_output([staging_directory / name for name in files], runtime)
        except InputError as error:
            locations = " and ".join(file.location for file in files.values())
            raise InputError(f"{locations} failed the output check: {error}") from None
        shutil.rmtree(cache_directory, ignore_errors=True)
        staging_directory.rename(cache_directory)


def _download_file(url: str, max_byte_count: int) -> bytes:
    """A response of more than `max_byte_count` bytes is not read to its end."""
    content = bytearray()
    try:
        with (
            urllib.request.urlopen(url, timeout=_SOCKET_TIMEOUT) as response,
            tqdm(
                total=response.length, unit="B", unit_scale=True, leave=False, disable=None
            ) as progress_bar,
        ):
            while len(content) <= max_byte_count and (block := response.read(_BLOCK_BYTES)):
                content += block
                progress_bar.update(len(block))
    except urllib.error.HTTPError as error:
        error.close()
        error_class = MissingWeightsError if error.code in _MISSING_FILE_STATUSES else InputError
        raise error_class(f"cannot download {url}: HTTP {error.code} {error.reason}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"cannot download {url}: {getattr(error, 'reason', error)}") from None
    return bytes(content)


def _iter_regular_files(root: Path) -> Iterator[tuple[str, int]]:
    """Yield each file's path and size, breadth first, for `MAX_DIRECTORY_ENTRY_COUNT` entries.

    Symbolic links are followed, and each directory is visited once. Unreadable entries are skipped.
    """
    root_status = root.stat()
    visited_directories = {(root_status.st_dev, root_status.st_ino)}
    pending_directories = deque([str(root)])
    entry_count = 0
    while pending_directories:
        directory = pending_directories.popleft()
        try:
            entries = os.scandir(directory)
        except OSError:
            if directory == str(root):
                raise
            continue
        with entries:
            for entry in entries:
                entry_count += 1
                if entry_count > MAX_DIRECTORY_ENTRY_COUNT:
                    _logger.warning(
                        "stopped searching %s after %d entries; pass a subdirectory to --from",
                        root,
                        MAX_DIRECTORY_ENTRY_COUNT,
                    )
                    return
                try:
                    status = entry.stat()
                except OSError:  # such as a dangling or circular link
                    continue
                inode = (status.st_dev, status.st_ino)
                if stat.S_ISREG(status.st_mode):
                    yield entry.path, status.st_size
                elif stat.S_ISDIR(status.st_mode) and inode not in visited_directories:
                    visited_directories.add(inode)
                    pending_directories.append(entry.path)


def _list_weight_files() -> list[WeightFile]:
    return [file for network in NETWORKS for export in network.exports for file in export.files]


def _has_checksum(path: Path, sha256: str) -> bool:
    return path.is_file() and _compute_sha256(path.read_bytes()) == sha256


def _compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
