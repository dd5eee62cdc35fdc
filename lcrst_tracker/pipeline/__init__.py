"""The ROS-free processing of one camera stream, for any number of targets."""
