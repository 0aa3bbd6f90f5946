"""Reads ROS 1 and ROS 2 bags in whatever state they were left."""
