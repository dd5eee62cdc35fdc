"""The documented input limits. Input that exceeds one is rejected before it is processed."""

from .errors import InputError

MAX_IMAGE_SIDE = 16384  # pixels
MAX_IMAGE_PIXELS = 8192 * 8192
MAX_TARGETS = 128
MAX_ID_LENGTH = 256  # characters; also applies to labels
MIN_BOX_SIDE = 4.0  # pixels


def check_image_size(width: int, height: int) -> None:
    """Raise `InputError` for an empty or oversized image. Call it before allocating the pixels."""
    if width < 1 or height < 1:
        raise InputError(f"the image is empty ({width} x {height})")
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f"the image is too large: {width} x {height}; the limit is {MAX_IMAGE_SIDE} pixels "
            f"per side and {MAX_IMAGE_PIXELS} in total"
        )


def check_text_length(field_name: str, text: str) -> None:
    """Raise `InputError` if an id or label is longer than `MAX_ID_LENGTH`."""
    if len(text) > MAX_ID_LENGTH:
        raise InputError(
            f"the {field_name} has {len(text)} characters; the limit is {MAX_ID_LENGTH}"
        )
