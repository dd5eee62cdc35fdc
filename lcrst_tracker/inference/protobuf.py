"""The subset of the protocol buffer wire format that ONNX files use."""

from __future__ import annotations

import struct

# A message, as (field number, value) pairs in stored order. A nested message or a string is bytes.
Fields = list[tuple[int, int | bytes | float]]

_VARINT, _LENGTH_DELIMITED, _FIXED32 = 0, 2, 5  # wire types
_MAX_VARINT_BYTES = 10
_MALFORMED_MESSAGE = "the file is truncated, or is not in the ONNX format"


def parse_message(data: bytes) -> Fields:
    """Parse one level of a message, or raise ValueError. A 32-bit field is read as a float."""
    fields: Fields = []
    offset = 0
    while offset < len(data):
        key, offset = _read_varint(data, offset)
        field_number, wire_type = key >> 3, key & 7
        value: int | bytes | float
        if wire_type == _VARINT:
            value, offset = _read_varint(data, offset)
        elif wire_type == _LENGTH_DELIMITED:
            length, offset = _read_varint(data, offset)
            value, offset = _read_bytes(data, offset, length)
        elif wire_type == _FIXED32:
            packed_float, offset = _read_bytes(data, offset, 4)
            (value,) = struct.unpack("<f", packed_float)
        else:
            raise ValueError(_MALFORMED_MESSAGE)
        fields.append((field_number, value))
    return fields


def serialize_message(fields: Fields) -> bytes:
    """Invert `parse_message`."""
    parts = []
    for field_number, value in fields:
        if isinstance(value, bytes):
            wire_type, payload = _LENGTH_DELIMITED, [_encode_varint(len(value)), value]
        elif isinstance(value, float):
            wire_type, payload = _FIXED32, [struct.pack("<f", value)]
        else:
            wire_type, payload = _VARINT, [_encode_varint(value)]
        parts += [_encode_varint(field_number << 3 | wire_type), *payload]
    return b"".join(parts)


def get_repeated_bytes(fields: Fields, field_number: int) -> list[bytes]:
    """Return all strings or nested messages of one field."""
    return [
        value for number, value in fields if number == field_number and isinstance(value, bytes)
    ]


def get_bytes(fields: Fields, field_number: int) -> bytes:
    """Return the first string or nested message of one field; empty if the field is absent."""
    values = get_repeated_bytes(fields, field_number)
    return values[0] if values else b""


def parse_nested_message(fields: Fields, *field_path: int) -> Fields:
    """Parse the message that is reached by following the field numbers in `field_path`."""
    for field_number in field_path:
        fields = parse_message(get_bytes(fields, field_number))
    return fields


def parse_repeated_messages(fields: Fields, field_number: int) -> list[Fields]:
    """Parse all nested messages of one field."""
    return [parse_message(value) for value in get_repeated_bytes(fields, field_number)]


def _read_bytes(data: bytes, offset: int, length: int) -> tuple[bytes, int]:
    end = offset + length
    if end > len(data):
        raise ValueError(_MALFORMED_MESSAGE)
    return data[offset:end], end


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value and the next offset. Each byte has 7 value bits and a continuation bit."""
    value = 0
    for index, byte in enumerate(data[offset : offset + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError(_MALFORMED_MESSAGE)


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
