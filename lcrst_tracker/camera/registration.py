"""Checks that two streams come from the same camera. This module does not import NumPy."""

_ASPECT_RATIO_TOLERANCE = 0.02  # relative


def is_same_frame(first_frame_id: str, second_frame_id: str) -> bool:
    """Return whether two ids can name one TF frame.

    ROS 1 adds a leading slash, and some drivers leave the id empty, which matches any frame.
    """
    if not first_frame_id or not second_frame_id:
        return True
    return first_frame_id.lstrip("/") == second_frame_id.lstrip("/")


def find_registration_mismatch(
    depth_frame_id: str,
    depth_size: tuple[int, int],
    image_frame_id: str,
    image_size: tuple[int, int],
) -> str | None:
    """Describe why a depth stream is not registered to an image stream, or return None if it is.

    Registered depth has the image's frame and aspect ratio, at any resolution. Sizes are
    (width, height) in pixels; (0, 0) is an unknown size, which matches any other.
    """
    if not is_same_frame(depth_frame_id, image_frame_id):
        return f"the depth's frame_id is {depth_frame_id!r}, but the images' is {image_frame_id!r}"
    depth_width, depth_height = depth_size
    image_width, image_height = image_size
    # The two aspect ratios, each multiplied by both heights.
    depth_aspect, image_aspect = depth_width * image_height, image_width * depth_height
    if abs(depth_aspect - image_aspect) > _ASPECT_RATIO_TOLERANCE * image_aspect:
        return (
            f"the depth's size {depth_width} x {depth_height} has another aspect ratio than the "
            f"images' {image_width} x {image_height}"
        )
    return None
