"""Simulated benchmarks, and the evaluation loop that drives them."""
