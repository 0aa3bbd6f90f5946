"""Benchmarks of the robot stack, on the twins."""
