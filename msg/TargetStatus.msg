# The validity of the followed target's pose and bearing. Published immediately before them.

std_msgs/Header header  # In the optical frame, regardless of `target_frame`.
string id            # The followed target. Empty in the message that reports the end of following.
float64 range        # Meters from the camera, along the ray. 0: no range.
float64 range_error  # The range's standard deviation divided by the range. 0: no range.
string problem       # Display text: why there is no range.
bool contradicted    # The range failed a consistency check. A robot must stop immediately.

# The image, or the depth image that gave the range, is identical to the previous one. In a
# simulator this means that the scene is static. If the robot is moving, the stream is frozen.
bool unchanged
