"""Reads bag files sequentially, without the index that rosbags requires.

A recorder writes the index last, so a recording that lost power has none. This module also reads
MCAP files with ROS 1 messages. The `mcap` library is not used because it would discard the whole of
a truncated chunk.
"""

from __future__ import annotations

import bz2
import enum
import io
import sqlite3
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MCAP_MAGIC = b"\x89MCAP0\r\n"
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_SQLITE_MAGIC = b"SQLite format 3\0"

_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}
_MAX_CHUNK_BYTES = 2**31 - 1


class _McapOpcode(enum.IntEnum):
    INVALID = 0x00  # some file systems fill the unwritten end of a file with zeros
    FOOTER = 0x02
    SCHEMA = 0x03
    CHANNEL = 0x04
    MESSAGE = 0x05
    CHUNK = 0x06
    DATA_END = 0x0F


class _Ros1Opcode(enum.IntEnum):
    MESSAGE = 0x02
    CHUNK = 0x05
    CONNECTION = 0x07


class Channel(NamedTuple):
    topic: str
    message_type: str  # in ROS 2 spelling: "sensor_msgs/msg/Image"
    encoding: str  # the serialization format; only "cdr" and "ros1" can be read


class SerializedMessage(NamedTuple):
    channel: Channel
    record_time: int  # nanoseconds
    data: bytes


def scan_bag_file(path: Path) -> Iterator[SerializedMessage]:
    """Yield every complete message in file order. Raises where the file is truncated or damaged."""
    with path.open("rb") as file:
        magic = file.read(len(_SQLITE_MAGIC))
        if magic.startswith(_MCAP_MAGIC):
            file.seek(len(_MCAP_MAGIC))
            yield from _scan_mcap(_BinaryReader(file), schemas={}, channels={}, is_chunk=False)
        elif magic.startswith(_ROS1_MAGIC):
            file.seek(len(_ROS1_MAGIC))
            yield from _scan_ros1(_BinaryReader(file), channels={})
            raise EOFError("the file has no index")
        elif magic == _SQLITE_MAGIC:
            yield from _scan_sqlite(path)
        elif magic:
            raise ValueError("the file is not MCAP, SQLite or a ROS 1 bag")
        else:
            raise ValueError("the file is empty")


def has_write_ahead_log(path: Path) -> bool:
    """Return whether the SQLite file at `path` has a non-empty write-ahead log."""
    log_path = Path(f"{path}-wal")
    return log_path.is_file() and log_path.stat().st_size > 0


class _BinaryReader:
    """Reads little-endian fields. A corrupt length cannot allocate more than the source's size."""

    def __init__(self, source: BinaryIO | bytes) -> None:
        self._file = io.BytesIO(source) if isinstance(source, bytes) else source
        start = self._file.tell()
        self.remaining_bytes = self._file.seek(0, io.SEEK_END) - start
        self._file.seek(start)

    def read_bytes(self, size: int, allow_truncated: bool = False) -> bytes:
        if size > self.remaining_bytes and not allow_truncated:
            raise EOFError("the file ends in the middle of a record")
        data = self._file.read(min(size, self.remaining_bytes))
        self.remaining_bytes -= len(data)
        return data

    def read_integers(self, struct_format: str) -> tuple[int, ...]:
        struct_format = "<" + struct_format
        return struct.unpack(struct_format, self.read_bytes(struct.calcsize(struct_format)))

    def read_prefixed_bytes(self, length_format: str = "I", allow_truncated: bool = False) -> bytes:
        (size,) = self.read_integers(length_format)
        return self.read_bytes(size, allow_truncated)


def _decompress_chunk(compression: bytes, data: bytes) -> _BinaryReader:
    """Decompress as much as `data` contains, which may be truncated."""
    if compression in (b"", b"none"):
        return _BinaryReader(data)
    if compression not in _DECOMPRESSORS:
        raise ValueError(f"the compression {compression.decode()!r} is not supported")
    decompressor = _DECOMPRESSORS[compression]()
    return _BinaryReader(bytes(decompressor.decompress(data, _MAX_CHUNK_BYTES)))


def _convert_to_ros2_type_name(type_name: str) -> str:
    return type_name if "/msg/" in type_name else type_name.replace("/", "/msg/", 1)


def _scan_mcap(
    reader: _BinaryReader, schemas: dict[int, str], channels: dict[int, Channel], is_chunk: bool
) -> Iterator[SerializedMessage]:
    """A chunk ends with its data. A file must end with a terminating record."""
    while reader.remaining_bytes or not is_chunk:
        (opcode,) = reader.read_integers("B")
        if opcode == _McapOpcode.INVALID:
            raise EOFError("the file ends in zeros")
        record = _BinaryReader(
            reader.read_prefixed_bytes("Q", allow_truncated=opcode == _McapOpcode.CHUNK)
        )
        if opcode == _McapOpcode.SCHEMA:
            (schema_id,) = record.read_integers("H")
            schemas[schema_id] = _convert_to_ros2_type_name(record.read_prefixed_bytes().decode())
        elif opcode == _McapOpcode.CHANNEL:
            channel_id, schema_id = record.read_integers("HH")
            topic = record.read_prefixed_bytes().decode()
            encoding = record.read_prefixed_bytes().decode()
            channels[channel_id] = Channel(topic, schemas.get(schema_id, ""), encoding)
        elif opcode == _McapOpcode.MESSAGE:
            channel_id, _sequence, log_time, _publish_time = record.read_integers("HIQQ")
            data = record.read_bytes(record.remaining_bytes)
            yield SerializedMessage(channels[channel_id], log_time, data)
        elif opcode == _McapOpcode.CHUNK:
            record.read_integers("QQQI")  # start time, end time, uncompressed size, CRC
            compression = record.read_prefixed_bytes()
            data = record.read_prefixed_bytes("Q", allow_truncated=True)
            chunk = _decompress_chunk(compression, data)
            yield from _scan_mcap(chunk, schemas, channels, is_chunk=True)
        elif opcode in (_McapOpcode.FOOTER, _McapOpcode.DATA_END):
            return


def _parse_ros1_header(data: bytes) -> dict[bytes, bytes]:
    reader = _BinaryReader(data)
    fields = {}
    while reader.remaining_bytes:
        name, _, value = reader.read_prefixed_bytes().partition(b"=")
        fields[name] = value
    return fields


def _scan_ros1(
    reader: _BinaryReader, channels: dict[bytes, Channel]
) -> Iterator[SerializedMessage]:
    while reader.remaining_bytes:
        header = _parse_ros1_header(reader.read_prefixed_bytes())
        if b"op" not in header:
            raise EOFError("the file ends in zeros")
        opcode = header[b"op"][0]
        data = reader.read_prefixed_bytes(allow_truncated=opcode == _Ros1Opcode.CHUNK)
        if opcode == _Ros1Opcode.MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield SerializedMessage(channels[header[b"conn"]], seconds * 10**9 + nanoseconds, data)
        elif opcode == _Ros1Opcode.CHUNK:
            # An unfinished chunk declares a size of 0, and its records follow at the top level.
            yield from _scan_ros1(_decompress_chunk(header[b"compression"], data), channels)
        elif opcode == _Ros1Opcode.CONNECTION:
            message_type = _convert_to_ros2_type_name(_parse_ros1_header(data)[b"type"].decode())
            channels[header[b"conn"]] = Channel(header[b"topic"].decode(), message_type, "ros1")


def _scan_sqlite(path: Path) -> Iterator[SerializedMessage]:
    # The last messages of a crashed recording may exist only in the write-ahead log.
    open_mode = "mode=ro" if has_write_ahead_log(path) else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{open_mode}", uri=True)) as database:
        database.execute("PRAGMA writable_schema=ON")  # accepts a file shorter than it declares
        topic_rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {
            topic_id: Channel(topic, message_type, encoding)
            for topic_id, topic, message_type, encoding in topic_rows
        }
        # One row per query, because a cursor reads ahead and would lose the last complete message.
        query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id>? ORDER BY id LIMIT 1"
        message_id = -1
        while row := database.execute(query, (message_id,)).fetchone():
            message_id, topic_id, record_time, data = row
            yield SerializedMessage(channels[topic_id], record_time, data)
