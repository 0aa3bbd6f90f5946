"""Offline work: bags, datasets and their inspection. It needs no ROS."""
