"""The `tracker_node` executable: a lifecycle node that connects one `Pipeline` to ROS."""
