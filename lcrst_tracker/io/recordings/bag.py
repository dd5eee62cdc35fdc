"""The topics and messages of a ROS 2 or ROS 1 bag, which may be damaged."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator
from pathlib import Path
from typing import Any

import yaml
from rosbags import rosbag1, rosbag2

from ...core.errors import InputError
from .bag_scan import Channel, SerializedMessage, has_write_ahead_log, scan_bag_file, zstd
from .bag_types import load_typestore

SUPPORTED_ENCODINGS = ("cdr", "ros1")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COPY_BLOCK_BYTES = 2**20
_MAX_RECORD_TIME = 2**63


class Bag:
    """Reads the storage `files` in turn. `metadata.yaml` is only used to detect missing data.

    The directory reader of rosbags is not used: it needs that file, which a recorder writes last,
    and it silently yields nothing if the file's QoS differs from the storage's.

    Args:
        report_damage: called with the description of each defect, possibly more than once.
    """

    def __init__(self, path: Path, files: list[Path], report_damage: Callable[[str], None]) -> None:
        self.path = path
        self._report_damage = report_damage
        self._storages = [
            _StorageFile(self._decompress_file(file), report_damage) for file in files
        ]
        self.message_counts: Counter[Channel] = Counter()
        for storage in self._storages:
            self.message_counts += storage.message_counts  # drops channels without messages
        if not self.message_counts:
            causes = [storage.damage for storage in self._storages if storage.damage]
            if causes:
                raise InputError(f"{path} has no readable message: {causes[0]}")
            raise InputError(f"{path} is empty: the bag contains no messages")
        for storage in self._storages:
            storage.report_damage()
        self.start_time = min(storage.start_time for storage in self._storages)  # nanoseconds
        self.end_time = max(storage.end_time for storage in self._storages)
        self._declared_counts = self._read_declared_counts() if path.is_dir() else {}

    def get_channels(self, *message_types: str) -> list[Channel]:
        """Return the non-empty channels of these types, sorted by topic."""
        return sorted(
            channel for channel in self.message_counts if channel.message_type in message_types
        )

    def select_channel(
        self, kind: str, candidates: list[Channel], topic: str | None, option: str = "--topic"
    ) -> Channel:
        """Return the candidate on `topic`, or the only candidate if `topic` is None.

        Args:
            kind, option: for the error message: what is selected, and the option that selects it.

        Raises:
            InputError: listing the candidates, unless exactly one matches and can be read.
        """
        if not candidates:
            all_channels = self.format_channels(self.message_counts)
            raise InputError(f"{self.path} has no {kind} topic; its topics are:{all_channels}")
        matches = [
            channel for channel in candidates if not topic or is_same_topic(channel.topic, topic)
        ]
        if len(matches) != 1:
            problem = f"no {kind} topic {topic}" if topic else f"several {kind} topics"
            hint = "choose one of" if topic else f"choose one with {option}"
            raise InputError(
                f"{self.path} has {problem}; {hint}:{self.format_channels(candidates)}"
            )
        (channel,) = matches
        if channel.encoding not in SUPPORTED_ENCODINGS:
            raise InputError(
                f"{channel.topic} is serialized as {channel.encoding}, which is not supported"
            )
        return channel

    def iter_messages(
        self, channels: Collection[Channel]
    ) -> Generator[SerializedMessage, None, None]:
        """Yield the messages of `channels`, and at the end report any that are missing."""
        read_counts: Counter[Channel] = Counter()
        for storage in self._storages:
            for message in storage.iter_messages(channels):
                read_counts[message.channel] += 1
                yield message
        for channel in channels:
            declared_count = max(
                self.message_counts[channel], self._declared_counts.get(channel.topic, 0)
            )
            if read_counts[channel] < declared_count:
                self._report_damage(
                    f"read {read_counts[channel]} of the {declared_count} messages that the bag "
                    f"declares on {channel.topic}"
                )

    def format_channels(self, channels: Collection[Channel]) -> str:
        """Return an indented line with topic, type and message count for each channel."""
        return "".join(
            f"\n  {channel.topic} ({channel.message_type}, {self.message_counts[channel]})"
            for channel in sorted(channels)
        )

    def _decompress_file(self, path: Path) -> Path:
        """Return `path`, or for a .zstd file a decompressed copy that lives as long as the bag."""
        if path.suffix != ".zstd":
            return path
        directory = tempfile.mkdtemp(prefix="lcrst-")
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        decompressed_path = Path(directory, path.stem)
        with zstd.open(path) as compressed, decompressed_path.open("wb") as decompressed:
            try:
                while block := compressed.read1(_COPY_BLOCK_BYTES):
                    decompressed.write(block)
            except (EOFError, zstd.ZstdError) as error:
                self._report_damage(f"{path.name} is truncated or damaged ({error})")
        return decompressed_path

    def _read_declared_counts(self) -> dict[str, int]:
        """Return the message counts in `metadata.yaml` by topic, and report missing files."""
        metadata_path = self.path / "metadata.yaml"
        if not metadata_path.is_file():
            is_ros2 = any(channel.encoding == "cdr" for channel in self.message_counts)
            if is_ros2:
                self._report_damage("metadata.yaml is missing, so the recording may be truncated")
            return {}
        try:
            metadata = yaml.safe_load(metadata_path.read_bytes())["rosbag2_bagfile_information"]
            for file_name in metadata["relative_file_paths"]:
                if not (self.path / Path(file_name).name).exists():
                    self._report_damage(f"the storage file {file_name} is missing")
            return {
                topic["topic_metadata"]["name"]: int(topic["message_count"])
                for topic in metadata["topics_with_message_count"]
            }
        except (yaml.YAMLError, LookupError, TypeError, ValueError):
            self._report_damage("metadata.yaml is damaged, so the recording may be truncated")
            return {}


def is_same_topic(first: str, second: str) -> bool:
    """Compare two topic names, ignoring leading and trailing slashes."""
    return first.strip("/") == second.strip("/")


def deserialize_message(serialized: SerializedMessage) -> Any:
    """Return the message with ROS 2 field names, also from a ROS 1 bag, or raise `InputError`."""
    message_type = serialized.channel.message_type
    data: Any = serialized.data
    try:
        if serialized.channel.encoding == "ros1":
            data = load_typestore().ros1_to_cdr(data, message_type)
        elif data[: len(_ZSTD_MAGIC)] == _ZSTD_MAGIC:  # recorded with `--compression-mode message`
            data = zstd.decompress(data)
        return load_typestore().deserialize_cdr(data, message_type)
    except Exception as error:  # the generated parsers raise many types on corrupt data
        raise InputError(f"the message is not a valid {message_type}") from error


class _StorageFile:
    """One file of a bag. It is read through its index if rosbags can, and otherwise scanned."""

    def __init__(self, path: Path, report_damage: Callable[[str], None]) -> None:
        self._path = path
        self._report_damage = report_damage
        self.message_counts: Counter[Channel] = Counter()
        self.start_time, self.end_time = _MAX_RECORD_TIME, 0
        self.damage = ""  # the error that ended a read
        self._is_indexed = not has_write_ahead_log(path) and self._read_index()
        if not self._is_indexed:
            for message in self._stop_at_damage(scan_bag_file(path)):
                self.message_counts[message.channel] += 1
                self.start_time = min(self.start_time, message.record_time)
                self.end_time = max(self.end_time, message.record_time)

    def iter_messages(self, channels: Collection[Channel]) -> Iterator[SerializedMessage]:
        messages = self._iter_indexed(channels) if self._is_indexed else scan_bag_file(self._path)
        for message in self._stop_at_damage(messages):
            if message.channel in channels:
                yield message
        self.report_damage()

    def report_damage(self) -> None:
        if self.damage:
            self._report_damage(
                f"{self._path.name} is truncated or damaged ({self.damage}); "
                "using the messages before that point"
            )

    def _make_reader(self) -> Any:
        if self._path.suffix in (".db3", ".mcap"):
            return rosbag2.Reader(self._path)
        return rosbag1.Reader(self._path)

    def _read_index(self) -> bool:
        """Read the counts and times from the index, and return whether that succeeded."""
        message_counts: Counter[Channel] = Counter()
        try:
            with self._make_reader() as reader:
                for connection in reader.connections:
                    message_counts[_make_channel(connection)] += connection.msgcount
                self.start_time, self.end_time = reader.start_time, reader.end_time
        except Exception:  # rosbags raises many types on a damaged file; the scan names the cause
            return False
        self.message_counts = message_counts
        return True

    def _iter_indexed(self, channels: Collection[Channel]) -> Iterator[SerializedMessage]:
        with self._make_reader() as reader:
            connections = [
                connection
                for connection in reader.connections
                if _make_channel(connection) in channels
            ]
            if not connections:  # rosbags would read all of them
                return
            for connection, record_time, data in reader.messages(connections):
                yield SerializedMessage(_make_channel(connection), record_time, data)

    def _stop_at_damage(self, messages: Iterator[SerializedMessage]) -> Iterator[SerializedMessage]:
        try:
            yield from messages
        except PermissionError:
            raise
        except Exception as error:  # each decompressor and database has its own exception types
            self.damage = str(error) or type(error).__name__


def _make_channel(connection: Any) -> Channel:
    encoding = getattr(connection.ext, "serialization_format", "ros1")
    return Channel(connection.topic, connection.msgtype, encoding)
