"""Base classes and ROS interfaces that the follower nodes share. Their logic is in `control`."""
