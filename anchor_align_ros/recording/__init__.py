"""What a demonstration's bag holds, and how it is written. It needs no ROS."""
