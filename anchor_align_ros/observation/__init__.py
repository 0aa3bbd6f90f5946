"""From messages to an observation, without ROS or torch."""
