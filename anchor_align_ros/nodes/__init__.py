"""Thin rclpy adapters, and the graphs that they run in."""
