"""From chunks to safe, smooth commands. It takes arrays and a clock, and knows neither ROS nor torch."""
