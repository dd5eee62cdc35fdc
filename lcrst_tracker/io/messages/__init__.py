"""Conversion between ROS messages and the package's types.

It works with the message classes of both rclpy and rosbags, and imports neither.
"""
