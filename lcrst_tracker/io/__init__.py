"""Recordings, message conversion and parameter files. No module here imports ROS."""
